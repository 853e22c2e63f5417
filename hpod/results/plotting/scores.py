"""Trials as marks on an axis of scores, which no wild trial may stretch."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from hpod.model.progress import Objective
from hpod.model.states import TrialState
from hpod.model.trial import Trial
from hpod.results.plotting.paper import MARKS, label

_FIRST = 7
_WILD = 5  # times as far from the best as a poor value is; on a logarithmic axis, the cube of that
_WIDE = 30  # a ratio of scores that calls for a logarithmic axis
_MOST_VECTORS = 2000


def score_of(trial: Trial, objective: Objective) -> float | None:
    """The mean over its configuration's seeds, by which trials are ranked."""
    if trial.state is TrialState.FAILED:
        return None
    return (trial.spread.means if trial.spread else trial.progress.scores).get(objective.name)


def role_of(trial: Trial) -> str:
    if trial.baseline:
        return "baseline"
    if not trial.feasible:
        return "breaks a constraint"
    return "completed" if trial.state is TrialState.COMPLETED else "not run to the end"


class Scale:
    def __init__(self, objective: Objective, values: Sequence[float], needed: Sequence[float] = ()) -> None:
        """It has room for the `needed` values, and for all others but the wild ones."""
        self.objective = objective
        losses = list(map(objective.loss, values)) or [0.0]
        best = min(losses)
        # A long search crowds near the best, so its first values have a say too.
        upper = max(sorted(losses)[(len(losses) - 1) * 3 // 4], statistics.median_low(losses[:_FIRST]))
        self.is_log = best > 0 and upper > _WIDE * best
        self._worst = upper * _WILD**3 if self.is_log else upper + _WILD * ((upper - best) or abs(best) or 1)
        self._worst = max([self._worst, *map(objective.loss, needed)])
        #: The lowest and the highest of the values that it holds.
        self.ends = [end(held) for end in (min, max)] if (held := list(filter(self.holds, values))) else []

    def holds(self, value: float) -> bool:
        return self.objective.loss(value) <= self._worst

    def apply(self, axes: Any, which: str = "y") -> None:
        axes.set(
            **{
                f"{which}label": label(self.objective.name),
                f"{which}scale": "log" if self.is_log else "linear",
            }
        )


def draw_trials(
    axes: Any, trials: Sequence[Trial], places: Mapping[int, float], scale: Scale, best: Trial | None
) -> None:
    """Each trial that has a place. Those that the scale cannot hold stand along its worse edge."""
    inside = defaultdict(list)
    at_edge = defaultdict(list)
    for trial in _one_for_each_mean(trials, best):
        if (place := places.get(trial.number)) is None:
            continue
        score = score_of(trial, scale.objective)
        if score is not None and scale.holds(score):
            inside[role_of(trial)].append((place, score))
            inside["best"] += [(place, score)] * (trial is best)
        elif trial.state.ended:
            role = "failed or no score" if score is None else "off the scale"
            at_edge["baseline" if trial.baseline else role].append(
                (place, float(not scale.objective.maximize))
            )
    scale.apply(axes)
    axes.update_datalim([(1, each) for each in scale.ends], updatex=False)
    axes.margins(y=0.08)
    for role, points in inside.items():
        scatter(axes, role, points)
    for role, points in at_edge.items():
        scatter(axes, role, points, transform=axes.get_xaxis_transform(), clip_on=False)
        axes.update_datalim(points, updatey=False)


def _one_for_each_mean(trials: Sequence[Trial], best: Trial | None) -> list[Trial]:
    """The seeds of a configuration share their score."""
    alone = [each for each in trials if not each.spread or each.state is TrialState.FAILED]
    sharing = (
        each for each in (*trials, best) if each and each.spread and each.state is not TrialState.FAILED
    )
    return [*alone, *{(each.point, each.confirming): each for each in sharing}.values()]


def scatter(axes: Any, role: str, points: Sequence[tuple[float, float]], **options: Any) -> None:
    if points:
        rasterized = len(points) > _MOST_VECTORS
        axes.scatter(*zip(*points, strict=True), label=role, rasterized=rasterized, **MARKS[role], **options)
