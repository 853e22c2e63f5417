"""Ranges that look too narrow: the loss still falls where they end."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from hpod.results.explaining.columns import Array
from hpod.results.explaining.surface import Surface
from hpod.spec.priors import Choices, Prior, Uniform
from hpod.spec.values import is_number

_GRID = np.linspace(0, 1, 21)
_DRAWS = 400
_LEADERS = 5
_EDGE = 0.11  # of a range
_NEAR = 0.2
_SURE = 0.6  # that the lowest loss lies within the edge
_LEAST_SHARE = 0.02  # of the importance
_LEAST_FALL = 3.0  # standard errors, from the middle of the range to its edge


@dataclass(frozen=True)
class Bound:
    parameter: str
    side: str  # lower or upper
    value: float


def ends_of(prior: Prior) -> tuple[float, float] | None:
    """Its lowest and highest value. None if it has no bounds, or too few values to have an inside."""
    if prior.size is not None and prior.size < 3:
        return None
    if isinstance(prior, Uniform):
        return prior.low, prior.from_unit(1.0)
    if isinstance(prior, Choices) and all(is_number(each) and abs(each) < np.inf for each in prior.values):
        return min(prior.values), max(prior.values)
    return None


def narrow_bounds(surface: Surface, shares: Mapping[str, float]) -> Iterator[Bound]:
    """A search also leaves parameters that do nothing on a bound, so only those that matter are looked at."""
    for name, share in shares.items():
        ends = ends_of(surface.space[name].prior)
        if ends and share >= _LEAST_SHARE and (side := _side(surface, name)):
            yield Bound(name, side, ends[side == "upper"])


def _side(surface: Surface, name: str) -> str | None:
    """Follows the surface along the parameter, through the best trials that have it."""
    column = surface.space.names.index(name)
    leaders = surface.units[~np.isnan(surface.units[:, column])][:_LEADERS]
    if len(leaders) < _LEADERS:
        return None
    grid = _grid(surface, name)
    means, draws = _profile(surface, leaders, column, grid)
    middle = len(grid) // 2
    for side, end in (("lower", 0), ("upper", -1)):
        inward = np.abs(grid - grid[end])
        fall = means[middle] - means[end]
        is_falling = fall > _LEAST_FALL * np.std(draws[:, middle] - draws[:, end])
        is_lowest = np.mean(inward[draws.argmin(1)] < _EDGE) >= _SURE
        is_tried = np.abs(leaders[:, column] - grid[end]).min() < _NEAR
        if is_falling and is_lowest and is_tried:
            return side
    return None


def _grid(surface: Surface, name: str) -> Array:
    """Units of values that the parameter can take."""
    prior = surface.space[name].prior
    if isinstance(prior, Choices):
        return np.asarray((np.unique(np.rint(_GRID * (prior.size - 1))) + 0.5) / prior.size)
    return np.unique([prior.to_unit(prior.from_unit(each)) for each in _GRID])


def _profile(surface: Surface, leaders: Array, column: int, grid: Array) -> tuple[Array, Array]:
    """The leaders' mean prediction at each place of the grid, and draws of what it might truly be."""
    units = np.repeat(leaders, len(grid), axis=0)
    units[:, column] = np.tile(grid, len(leaders))
    shape = (len(leaders), len(grid))
    means = surface.predict(units).reshape(shape).mean(0)
    covariance = surface.process.covariance(surface.encoding.features(units)).reshape(shape * 2).mean((0, 2))
    generator = np.random.default_rng(0)
    return means, generator.multivariate_normal(means, covariance, _DRAWS, check_valid="ignore")
