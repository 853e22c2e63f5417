"""The configurations that have ended, each with the loss that it reached or was heading for."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from hpod.model.progress import Objective
from hpod.model.states import TrialState
from hpod.model.trial import Trial
from hpod.results.explaining.projection import endings

FEWEST_TRIALS = 10
_FIRST_GUESSES = 7  # later ones may owe something to the searcher


class Point(NamedTuple):
    number: int  # of its first trial
    params: dict[str, Any]
    loss: float  # infinite: it never had a score, broke a constraint, or lies where trials crash
    doubt: float
    steps: int


def judged(trials: Collection[Trial]) -> list[Trial]:
    """The trials of the search whose end says something about their parameters, in order."""
    ended = (each for each in trials if each.state.ended and not (each.discarded or each.confirming))
    telling = (each for each in ended if each.state is not TrialState.CANCELLED or each.rungs)
    return sorted(telling, key=lambda each: each.number)


def points(
    trials: Sequence[Trial], objectives: Sequence[Objective], index: int, doomed: Collection[int] = ()
) -> list[Point]:
    """For objective `index`. A failure may be the machine's fault, so only those in `doomed` count."""
    ends = endings([each for each in trials if each.state is not TrialState.FAILED], objectives, index)
    repeats = defaultdict(list)
    for trial in trials:
        if trial.number in ends or trial.number in doomed:
            repeats[trial.point].append(trial)
    found = []
    for runs in repeats.values():
        own = [ends[each.number] for each in runs if each.number in ends and each.feasible]
        scored = [each for each in own if each.loss < math.inf]
        loss = sum(each.loss for each in scored) / len(scored) if scored else math.inf
        doubt = min((each.doubt for each in scored), default=0.0)
        steps = sum(each.progress.step for each in runs)
        found.append(Point(runs[0].number, runs[0].params, loss, doubt, steps))
    return found


def worth_of_tuning(found: Sequence[Point]) -> float:
    """From a typical first guess to the best loss. Gains are large or small against this."""
    losses = [each.loss for each in found if each.loss < math.inf]
    if not losses:
        return 0.0
    typical = max(statistics.median(losses[:_FIRST_GUESSES]), statistics.median(losses))
    return (typical if typical > min(losses) else max(losses)) - min(losses)
