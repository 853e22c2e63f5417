"""How far the winner is ahead, and whether seeds can tell that from noise."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from hpod.model.progress import Objective
from hpod.model.spreads import differ, doubts, is_constant
from hpod.model.states import TrialState
from hpod.model.trial import Spread, Trial, dominates
from hpod.model.units import count
from hpod.results.explaining.phrases import listed

_RUNNERS_UP = 2
_MOST_TESTED = 100
_VERDICTS = {
    True: "The gap to {} is more than noise.",
    False: "The gap to {} may be noise: the seeds cannot tell.",
    None: "One seed cannot tell a gap from noise; `confirm: true` runs the leaders on more.",
}


def leaders(trials: Collection[Trial], objectives: Sequence[Objective]) -> list[Trial]:
    """The best trial of each configuration, best first, as `hpod best` ranks them."""
    ranks = {each.number: rank for each in trials if (rank := each.rank(objectives))}
    found: dict[int, Trial] = {}
    for trial in sorted(
        (each for each in trials if each.number in ranks), key=lambda each: ranks[each.number]
    ):
        found.setdefault(trial.point, trial)
    return list(found.values())


def margins(ranked: Sequence[Trial], objective: Objective) -> dict[str, Any]:
    """`ranked` is what `leaders` gives, and is not empty."""
    winner, *others = ranked
    baseline = next((each for each in others if each.baseline), None)
    others = [each for each in others if each is not baseline]
    finished = [each for each in others if each.state is TrialState.COMPLETED and each.tier == winner.tier]
    luck = _luck(winner, others, objective)

    def behind(trial: Trial, luck: float) -> dict[str, Any]:
        gap = trial.mean_losses([objective])[0] - winner.mean_losses([objective])[0]
        return _standing(trial, objective) | {
            "behind_by": gap,
            "beyond_noise": _beyond_noise(winner, trial, objective, luck),
        }

    # The runners-up were picked for their scores too, and the baseline was not.
    return _standing(winner, objective) | {
        "is_baseline": winner.baseline,
        "baseline": baseline and behind(baseline, luck),
        "runners_up": [behind(each, 0.0) for each in finished[:_RUNNERS_UP]],
    }


def _standing(trial: Trial, objective: Objective) -> dict[str, Any]:
    score = objective.value(trial.mean_losses([objective])[0])
    return {"trial": trial.number, "score": score, "runs": trial.spread.runs if trial.spread else 1}


def _beyond_noise(winner: Trial, other: Trial, objective: Objective, luck: float) -> bool | None:
    if winner.spread is None or other.spread is None or min(winner.spread.runs, other.spread.runs) < 2:
        return None
    if winner.spread.failed or (is_constant(winner.spread) and is_constant(other.spread)):
        return None
    return differ(winner.spread, other.spread, objective.name, luck)


def _luck(winner: Trial, others: Sequence[Trial], objective: Objective) -> float:
    """The best of n equals is expected to be at most sqrt(2 ln n) standard errors ahead of their mean."""
    rivals = (each for each in others[:_MOST_TESTED] if each.tier == winner.tier)
    equals = 1 + sum(_beyond_noise(winner, each, objective, 0.0) is False for each in rivals)
    return math.sqrt(2 * math.log(equals))


def margin_lines(winner: dict[str, Any], spread: Spread | None, objective: Objective) -> Iterator[str]:
    rivals = {f"trial {each['trial']}": each for each in winner["runners_up"]}
    if baseline := winner["baseline"]:
        rivals = {f"the baseline ({baseline['score']:.4g})": baseline} | rivals
    who = f"The baseline, trial {winner['trial']}," if winner["is_baseline"] else f"Trial {winner['trial']}"
    seeds = f" over {winner['runs']} seeds" if winner["runs"] > 1 else ""
    gaps = listed([_gap(name, each["behind_by"]) for name, each in rivals.items()])
    yield f"{who} leads with {objective.name} {winner['score']:.4g}{seeds}{': ' * bool(gaps)}{gaps}."
    verdicts = {name.partition(" (")[0]: each["beyond_noise"] for name, each in rivals.items()}
    sentences = doubts(spread) if spread else []
    is_doubted = bool(sentences)
    for verdict, sentence in _VERDICTS.items():
        names = [name for name, each in verdicts.items() if each is verdict]
        if names and not (verdict is None and is_doubted):
            sentences.append(sentence.format(listed(names)))
    yield " ".join(sentences)


def _gap(name: str, gap: float) -> str:
    """A rival of a lower tier, such as one that is still running, may have the better score."""
    if gap == 0:
        return f"level with {name}"
    return f"{gap:.2g} ahead of {name}" if gap > 0 else f"{-gap:.2g} behind {name}"


def front_line(front: Sequence[Trial], ranked: Sequence[Trial], objectives: Sequence[Objective]) -> str:
    line = f"The front has {count(len(front), 'trial')}, which no other beats in every objective."
    if (baseline := next((each for each in ranked if each.baseline), None)) is None:
        return line
    better = sum(dominates(each.mean_losses(objectives), baseline.mean_losses(objectives)) for each in front)
    return f"{line} {better} of them beat the baseline." if better else f"{line} The baseline is on it."
