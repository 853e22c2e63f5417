"""How a device's combined speed grows with its trials: a set of curves, weighed by the times that steps took.

A step takes its trial's own time, which is unknown, times the slowdown that the device's load causes. The
right curve is the one under which each trial's own time comes out most even, and the trials most alike. So a
trial that has run beside few and beside many tells most, and one that reports only once still tells a little.
"""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field

MOST_TRIALS = 16
_ENOUGH = 0.95  # of the highest speed. More trials than reach it would only make each one slower

# The scatter of log times that is assumed until there is data, and how many samples the assumption is worth.
_STEP_SCATTER = 0.15
_STEP_SAMPLES = 6
_TRIAL_SCATTER = 0.4
_TRIAL_SAMPLES = 2
# No curve fits exactly, so times that hardly scatter must not make small differences certain.
_LEAST_SCATTER = 0.06


@dataclass(frozen=True)
class Curve:
    capacity: float  # the trials that saturate the device
    gradual: bool  # they get in each other's way before that
    decline: float  # the power by which the speed falls after that

    def speed(self, trials: float) -> float:
        """Of so many together, as a multiple of the speed of one."""
        return self._height(trials) / self._height(1)

    def _height(self, trials: float) -> float:
        load = trials / self.capacity
        rise = load / (1 + load**3) ** (1 / 3) if self.gradual else min(load, 1)
        return float(rise / max(load, 1) ** self.decline)

    def best(self, training_share: float) -> int:
        """The fewest trials that come near the highest speed, if each trains for that share of its time."""
        speeds = {trials: self.speed(trials * training_share) for trials in range(1, MOST_TRIALS + 1)}
        enough = _ENOUGH * max(speeds.values())
        return next(trials for trials, speed in speeds.items() if speed >= enough)

    @property
    def prior(self) -> float:
        """Models that fill a GPU by themselves are common."""
        return (5 if self.capacity == 1 else 1) * (1 / 3 if self.decline else 1)


CURVES = [
    Curve(capacity, gradual, decline)
    for capacity in (1, 1.25, 1.6, 2, 2.5, 3, 4, 5, 6, 7, 8, 10, 12, 16)
    for gradual in (False, True)
    for decline in (0, 0.25, 0.6, 1.5)
]


@functools.cache
def _paces(trials: int) -> list[float]:
    """The speed of each of so many trials, by curve."""
    return [curve.speed(trials) / trials for curve in CURVES]


@functools.cache
def _bests(training_share: float) -> list[int]:
    return [curve.best(training_share) for curve in CURVES]


@dataclass
class StepTimes:
    """One trial's samples of the log time that a step would take it alone, by curve."""

    kind: Hashable  # trials of one kind are compared with each other
    count: int = 0
    means: list[float] = field(default_factory=lambda: [0.0] * len(CURVES))
    squares: list[float] = field(default_factory=lambda: [0.0] * len(CURVES))  # summed, around the mean

    def add(self, steps: int, seconds_by_load: Mapping[int, float]) -> None:
        """It has made `steps`, and spent so long on them at each number of trials."""
        self.count += 1
        parts = [[seconds * pace for pace in _paces(load)] for load, seconds in seconds_by_load.items()]
        for index, alone_s in enumerate(map(sum, zip(*parts, strict=True))):
            sample = math.log(alone_s / steps)
            surprise = sample - self.means[index]
            self.means[index] += surprise / self.count
            self.squares[index] += surprise * (sample - self.means[index])


class Belief:
    """How likely each curve is, given trials that spend `training_share` of their time on the device."""

    def __init__(self, trials: Iterable[StepTimes], training_share: float) -> None:
        kinds = collections.defaultdict(list)
        for trial in trials:
            kinds[trial.kind].append(trial)
        scores = [math.log(curve.prior) for curve in CURVES]
        for alike in kinds.values():
            scores = [sum(each) for each in zip(scores, _evenness(alike), _likeness(alike), strict=True)]
        highest = max(scores)
        weights = [math.exp(score - highest) for score in scores]
        total = sum(weights)
        self._chances = [weight / total for weight in weights]
        self._training_share = max(0.01, round(training_share, 2))

    def best(self, quantile: float) -> int:
        """The best number of trials is at most this, with that probability."""
        for trials, chance in sorted(zip(_bests(self._training_share), self._chances, strict=True)):
            quantile -= chance
            if quantile <= 0:
                return trials
        return MOST_TRIALS

    def speedup(self, trials: int) -> float:
        share = self._training_share
        pairs = zip(CURVES, self._chances, strict=True)
        return sum(chance * curve.speed(trials * share) / curve.speed(share) for curve, chance in pairs)


def _evenness(trials: list[StepTimes]) -> list[float]:
    freedom = sum(trial.count - 1 for trial in trials)
    squares = map(sum, zip(*(trial.squares for trial in trials), strict=True))
    return [_log_likelihood(each, freedom, _STEP_SCATTER, _STEP_SAMPLES) for each in squares]


def _likeness(trials: list[StepTimes]) -> list[float]:
    by_curve = zip(*(trial.means for trial in trials), strict=True)
    squares = (math.hypot(*means) ** 2 - sum(means) ** 2 / len(means) for means in by_curve)
    return [_log_likelihood(each, len(trials) - 1, _TRIAL_SCATTER, _TRIAL_SAMPLES) for each in squares]


def _log_likelihood(squares: float, freedom: int, assumed_scatter: float, assumed_samples: int) -> float:
    """Of normal residuals whose variance is unknown, which is Student's t, up to a constant."""
    assumed = assumed_samples * assumed_scatter**2 + freedom * _LEAST_SCATTER**2
    return -(freedom + assumed_samples) / 2 * math.log(assumed + squares)
