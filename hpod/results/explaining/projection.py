"""The losses that stopped trials were heading for, judged by those that went on from where they stood."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpod.model.progress import Objective
from hpod.model.states import TrialState
from hpod.model.trial import Trial
from hpod.results.explaining.columns import Array, Columns

# What is still to be gained, as multiples of the gain since the rung before.
_PACES = (0.0, 0.125, 0.25, 0.375, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 5.0)
_FEWEST_TO_FIT = 4
_SURE = 3.0  # standard errors of a correlation
_LARGEST = 1e100  # leaves room for sums and squares


class Ending(NamedTuple):
    loss: float
    doubt: float = 0.0  # from 0, for a loss that was seen, to 1 for a guess that tells little


def endings(trials: Sequence[Trial], objectives: Sequence[Objective], index: int) -> dict[int, Ending]:
    """By number, for objective `index`."""
    losses = np.array([_tamed(each.losses(objectives)[index]) for each in trials])
    is_seen = np.array([each.state is TrialState.COMPLETED for each in trials], bool) | np.isinf(losses)
    doubts = np.where(is_seen, 0.0, 1.0)
    curves = {
        row: curve
        for row, each in enumerate(trials)
        if losses[row] < math.inf and (curve := _curve(each, index))
    }
    stopped_at = defaultdict(list)
    for row, curve in curves.items():
        if not is_seen[row]:
            stopped_at[max(curve)].append(row)
    known = [row for row in curves if is_seen[row]]
    best = losses[known].min(initial=math.inf)
    if len(seen := losses[is_seen & np.isfinite(losses)]):
        # The steps of code that returns its score may report another metric.
        losses[~is_seen & [each.returns_score for each in trials]] = seen.max()
    features = _features(trials) if stopped_at and known else np.empty(0)
    for rung, stopped in sorted(stopped_at.items(), reverse=True):
        if went_on := [row for row in known if rung in curves[row]]:
            rows = went_on + stopped
            standings = np.array([_standing(curves[row], rung) for row in rows])
            projected, doubts[stopped] = _project(standings, features[rows], losses[went_on])
            losses[stopped] = projected.clip(min=best)
            known += stopped
    numbers = (each.number for each in trials)
    return dict(zip(numbers, map(Ending, losses.tolist(), doubts.tolist()), strict=True))


def correlation(one: Array, other: Array) -> float:
    """0 if either is constant."""
    one = one - one.mean()
    other = other - other.mean()
    size = math.sqrt(one @ one) * math.sqrt(other @ other)
    return float(one @ other / size) if size else 0.0


def _places(values: Array) -> Array:
    """In (0, 1), lowest first. Ties share theirs."""
    _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(sizes) - sizes / 2)[groups] / len(values))


def _tamed(loss: float) -> float:
    return loss if loss == math.inf else min(max(loss, -_LARGEST), _LARGEST)


def _curve(trial: Trial, index: int) -> dict[int, float]:
    curve = {rung: each[index - 1] for rung, each in trial.other_rungs.items()} if index else trial.rungs
    return {rung: loss for rung, loss in curve.items() if abs(loss) < _LARGEST}


def _standing(curve: dict[int, float], rung: int) -> tuple[float, float]:
    """The loss there, and the gain since the rung before."""
    before = max((each for each in curve if each < rung), default=rung)
    return curve[rung], curve[before] - curve[rung]


def _features(trials: Sequence[Trial]) -> Array:
    """A row for each trial. The first column is constant, so that there is one."""
    columns = Columns(trials)
    return np.column_stack(
        [np.zeros(len(trials)), *map(_places, columns.numbers.values()), *columns.choices.values()]
    )


def _project(standings: Array, features: Array, ends: Array) -> tuple[Array, float]:
    """The ends of the later rows, given those of the first ones, and the doubt about them.

    A trial takes the place among the `ends` that its promise at the rung gives it.
    """
    known = len(ends)
    paces = _PACES if known >= _FEWEST_TO_FIT else _PACES[:1]
    promises = [standings @ (1, -pace) for pace in paces]
    promise = min(promises, key=lambda each: _scatter(ends - each[:known]))
    promise = promise + _late_gain(features, ends - promise[:known])
    theirs = np.sort(promise[:known])
    own = promise[known:]
    beyond = own - own.clip(theirs[0], theirs[-1])
    trust = max(0.0, correlation(_places(promise[:known]), _places(ends))) ** 2 * known / (known + 1)
    return np.interp(own, theirs, np.sort(ends)) + beyond, 1 - trust


def _scatter(values: Array) -> float:
    return float(np.abs(values - np.median(values)).mean())


def _late_gain(features: Array, surprises: Array) -> Array:
    """A parameter may only delay learning. This is the trend along the one, if any, that clearly does."""
    known = len(surprises)
    if known < _FEWEST_TO_FIT:
        return np.zeros(len(features))
    fits = [abs(correlation(_places(column[:known]), _places(surprises))) for column in features.T]
    column = features[:, np.argmax(fits)]
    if max(fits) < math.tanh(_SURE / math.sqrt(known - 3)):
        return np.zeros(len(features))
    return np.asarray(column * np.polyfit(column[:known], surprises, 1)[0])
