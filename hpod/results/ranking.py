"""The best trial and the Pareto front."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from hpod.model.errors import HpodError, InputError
from hpod.model.progress import Objective
from hpod.model.trial import Trial, dominates
from hpod.results.source import Overview
from hpod.results.trial import TrialResult, record_of


def ranked(trials: Iterable[TrialResult], objectives: Sequence[Objective]) -> list[TrialResult]:
    """Best first, without those that can never be best."""
    ranks = ((record_of(each).rank(objectives), each) for each in trials)
    rankable = [(rank, each) for rank, each in ranks if rank is not None]
    return [each for _, each in sorted(rankable, key=lambda pair: pair[0])]


def best(trials: Iterable[TrialResult], overview: Overview) -> TrialResult:
    objectives = overview.objectives
    if len(objectives) > 1:
        raise InputError(
            f"{overview.name} has several objectives, so no one trial is best. See the front with "
            f"`hpod trials {overview.name} --pareto`, or with results.pareto."
        )
    for leader in ranked(trials, objectives):
        return leader
    raise HpodError(
        f"{overview.name} has no best trial: none that counts has reported a finite {objectives[0].name}. "
        f"`hpod trials {overview.name}` shows them all."
    )


def pareto(trials: Iterable[TrialResult], objectives: Sequence[Objective]) -> list[TrialResult]:
    """The trials that no other beats in every objective, in order of the first."""
    by_number = {each.number: each for each in ranked(trials, objectives)}
    return [by_number[each.number] for each in front(map(record_of, by_number.values()), objectives)]


def front(rankable: Iterable[Trial], objectives: Sequence[Objective]) -> list[Trial]:
    """`pareto`, of records that all have a rank."""
    scored = [(each.mean_losses(objectives), each) for each in rankable]
    found: list[tuple[tuple[float, ...], Trial]] = []
    # In this order whatever dominates a trial comes before it.
    for losses, trial in sorted(scored, key=lambda pair: pair[0]):
        if not any(dominates(other, losses) for other, _ in reversed(found)):
            found.append((losses, trial))
    return [trial for _, trial in found]
