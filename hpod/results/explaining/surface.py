"""A model of the loss over the space, from which importances and trends are read."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from hpod.results.explaining.columns import Array
from hpod.results.explaining.projection import correlation
from hpod.results.explaining.sample import FEWEST_TRIALS, Point, worth_of_tuning
from hpod.search.gp.encoding import Encoding
from hpod.search.gp.gaussian_process import GaussianProcess
from hpod.search.history import fitting
from hpod.spec.space import Space

_MOST_POINTS = 180
_BEST_POINTS = 60
_STEPS = 30
_GUESS_NOISE = 0.2  # the variance of a projected loss that is wholly in doubt
_CAP = 4.0  # times the worth of tuning
_SURE = 2.5  # standard errors of a correlation


class _Process(GaussianProcess):
    @property
    def lengths(self) -> Array:
        """By parameter. The loss changes slowly along one that has a large length."""
        return np.asarray(np.exp(self._logs[:-2]))

    def left_out(self, targets: Array) -> Array:
        """For each point, what the others predict of it."""
        return np.asarray(targets - self._weights / (self._whiten**2).sum(0))

    def covariance(self, features: Array) -> Array:
        points = features / self._lengths
        known = self._between(points, self._points) @ self._whiten.T
        return np.asarray(self._between(points, points) - known @ known.T)


class Surface:
    """Its predictions are on a scale of their own, on which the points have a variance of 1."""

    def __init__(self, space: Space, units: Array, points: Sequence[Point], targets: Array) -> None:
        """`points` come best first, and `units` are their parameters as `Encoding` has them."""
        self.space = space
        self.encoding = Encoding(space)
        self.units = units
        self.points = points
        noise = _GUESS_NOISE * np.array([each.doubt for each in points])
        self.process = _Process(self.encoding.owners)
        self.process.fit(self.encoding.features(units), targets, noise, _STEPS)
        #: How well it predicts a trial from the others, as a correlation.
        self.fit = correlation(self.process.left_out(targets), targets)

    @property
    def is_sound(self) -> bool:
        """Whether it has found more than noise."""
        return self.fit > math.tanh(_SURE / math.sqrt(len(self.points) - 3))

    def predict(self, units: Array) -> Array:
        return self.process.predict(self.encoding.features(units))


def fit_surface(space: Space, points: Sequence[Point], detail: float = 1.0) -> Surface | None:
    """None if too few of the points lie in the space, or if they all have one loss.

    A higher `detail` magnifies the differences among the best points.
    """
    if not space.names:
        return None
    encoding = Encoding(space)
    kept: list[Point] = []
    units = []
    for point in _in_order_of_use(points):
        if len(kept) < _MOST_POINTS and (params := fitting(space, point.params)) is not None:
            kept.append(point)
            units.append(encoding.units(params))
    if len(kept) < FEWEST_TRIALS or len({each.loss for each in kept}) == 1:
        return None
    order = sorted(range(len(kept)), key=lambda row: kept[row].loss)
    targets = _targets(np.array([kept[row].loss for row in order]), worth_of_tuning(points), detail)
    return Surface(space, np.array(units)[order], [kept[row] for row in order], targets)


def _in_order_of_use(points: Sequence[Point]) -> list[Point]:
    """The best, the first, which cover the space, and then the others at random."""
    best = sorted(points, key=lambda each: each.loss)[:_BEST_POINTS]
    shuffled = [points[each] for each in np.random.default_rng(0).permutation(len(points))]
    return list({each.number: each for each in (*best, *points[:_BEST_POINTS], *shuffled)}.values())


def _targets(losses: Array, worth: float, detail: float) -> Array:
    """Logarithms, capped, so that no wild trial dominates."""
    worth = worth or 1.0
    behind = losses - losses.min()
    worst = np.clip(behind[np.isfinite(behind)].max(), worth, _CAP * worth)
    targets = np.log1p(detail * np.minimum(behind, worst) / worth)
    return np.asarray((targets - targets.mean()) / targets.std())
