"""The range to search next, where one was too narrow."""

from __future__ import annotations

import math

from hpod.results.explaining.bounds import Bound
from hpod.spec.priors import Choices, Grid, Prior, Uniform

_FACTOR = 30  # how far a scale is followed, so that an optimum ten times beyond lies well inside
_WHOLE_FACTOR = 12  # whole numbers are mostly sizes, which cost memory and time
_NEW_CHOICES = 3


def moved(prior: Prior, bound: Bound, keeps_all: bool) -> Prior | None:
    """It reaches past the bound and, unless it `keeps_all`, gives up the far half.

    None where the bound may well be a limit of the code: no range is taken across 0, nor a fraction past 1.
    """
    if isinstance(prior, Choices):
        return _moved_choices(prior, bound)
    assert isinstance(prior, Uniform)
    is_upper = bound.side == "upper"
    far = prior.low if is_upper else prior.high
    reach = _reach(prior, bound.value, far)
    if not keeps_all:
        far = prior.from_unit(0.5) if prior.size else _middle(prior)
    if prior.size:  # on the same steps, so that the earlier trials still fit
        stride = prior.step or 1
        steps = math.trunc(round((reach - bound.value) / stride, 6))
        reach = bound.value + steps * stride if prior.discrete else _round(bound.value + steps * stride, 12)
    if (reach <= bound.value) if is_upper else (reach >= bound.value):
        return None
    low, high = sorted((far, reach))
    return Uniform(low, high, prior.log, prior.discrete, prior.step)


def _reach(prior: Uniform, end: float, far: float) -> float:
    factor = _WHOLE_FACTOR if prior.discrete else _FACTOR
    if prior.log:
        reach = end * factor if end > far else end / factor
    else:
        width = end - far
        is_scale = abs(width) >= abs(end) / 2 and width * end > 0 and not prior.discrete
        reach = end * _WHOLE_FACTOR if is_scale else end + 2 * width
    # A logarithmic range of many decades is a scale, for which 1 is a number like any other.
    is_decades = prior.log and (prior.high >= 10 * prior.low or prior.high <= 0.5)
    reach = reach if prior.discrete else _round(reach, _digits(prior))
    return _limited(reach, end, far, may_be_fraction=not (prior.discrete or is_decades))


def _limited(reach: float, end: float, far: float, may_be_fraction: bool) -> float:
    if end * far >= 0 and reach * (end + far) <= 0:
        return _round(end / _FACTOR, 2)
    if may_be_fraction and 0 <= far < end <= 1 <= reach:
        return _round(1 - _round((1 - end) / _FACTOR, 1), 12)
    return reach


def _middle(prior: Uniform) -> float:
    return _round(prior.from_unit(0.5), _digits(prior))


def _digits(prior: Uniform) -> int:
    """Enough to tell the places in the range apart."""
    size = max(abs(prior.low), abs(prior.high))
    return 2 + max(0, round(math.log10(size / (prior.high - prior.low))))


def _round(number: float, digits: int) -> float:
    return float(f"{number:.{digits}g}")


def _moved_choices(prior: Choices, bound: Bound) -> Prior | None:
    """The list goes on as it ended: by its last ratio or, if its values are evenly spaced, its last step."""
    values = sorted(prior.values, reverse=bound.side == "lower")
    far, end = values[0], values[-1]
    is_even = math.isclose(end - values[-2], values[-2] - values[-3]) or min(values) <= 0
    is_whole = all(isinstance(each, int) for each in values)
    added: list[float] = []
    for place in range(1, _NEW_CHOICES + 1):
        value = end + place * (end - values[-2]) if is_even else end * (end / values[-2]) ** place
        value = round(value) if is_whole else _round(value, 12 if is_even else 3)
        may_be_fraction = not is_whole and (is_even or end > 0.5)
        if _limited(value, end, far, may_be_fraction) == value and value not in (0, *values, *added):
            added.append(value)
    if not added:
        return None
    if prior.weights:
        weight = prior.weights[prior.index(end)]
        return Choices([*prior.values, *added], [*prior.weights, *[weight] * len(added)])
    return (Grid if isinstance(prior, Grid) else Choices)(sorted([*values, *added]))
