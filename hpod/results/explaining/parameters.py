"""What the trials say about the parameters: which matter, which ranges are too narrow, and which are idle."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hpod.results.explaining.bounds import Bound, narrow_bounds
from hpod.results.explaining.importance import Effects
from hpod.results.explaining.phrases import listed
from hpod.results.explaining.sample import Point
from hpod.results.explaining.surface import Surface, fit_surface
from hpod.spec.space import Space

_IDLE_SHARE = 0.005
_CLOSE_UP = 20.0
_SHOWN_SHARE = 0.03
# Fixing a parameter that matters costs more than searching one that does not, so that takes more evidence.
_FIT_FOR_IDLE = 0.8
_FEWEST_FOR_IDLE = 20
_PER_PARAMETER_FOR_IDLE = 5


@dataclass(frozen=True)
class Findings:
    """For one objective. `doubt` says why there are none."""

    doubt: str = ""
    shares: dict[str, float] = field(default_factory=dict)
    interactions: list[list[str]] = field(default_factory=list)
    bounds: list[Bound] = field(default_factory=list)
    idle: list[str] = field(default_factory=list)


def findings(space: Space, points: Sequence[Point]) -> Findings:
    surface = fit_surface(space, points)
    if surface is None and len(points) > 1 and len({each.loss for each in points}) == 1:
        return Findings("Every trial had the same result. Check that the code reads its parameters.")
    if surface is None:
        return Findings("There are too few trials to tell which parameters and ranges matter.")
    if not surface.is_sound:
        return Findings("No parameter stands out from the noise: none matters, or too few trials to tell.")
    effects = Effects(surface)
    shares = effects.shares()
    bounds = list(narrow_bounds(surface, shares))
    idle = _idle(surface, shares)
    # Beside a parameter that ruins most trials, one that decides among the best has a small share too.
    if idle and (close_up := fit_surface(space, points, _CLOSE_UP)):
        among_the_best = Effects(close_up).shares()
        idle = [name for name in idle if among_the_best[name] < _IDLE_SHARE]
    return Findings("", shares, effects.interactions(), bounds, idle)


def _idle(surface: Surface, shares: Mapping[str, float]) -> list[str]:
    """A conditional parameter's share is small also where it was seldom active."""
    space = surface.space
    fewest = max(_FEWEST_FOR_IDLE, _PER_PARAMETER_FOR_IDLE * len(space.names))
    if surface.fit < _FIT_FOR_IDLE or len(surface.points) < fewest:
        return []
    tried = {name: {repr(each.params.get(name)) for each in surface.points} for name in space.names}
    return [
        each.name
        for each in space.parameters
        if shares[each.name] < _IDLE_SHARE and each.when is None
        if len(tried[each.name]) >= min(each.prior.size or 5, 5) > 1
    ]


def importance_line(found: Findings, objective: str | None) -> str:
    """`objective` is named where there are several."""
    if found.doubt:
        return found.doubt
    shown = [f"{name} ({share:.0%})" for name, share in found.shares.items() if share >= _SHOWN_SHARE]
    sentences = [f"What matters{f' for {objective}' if objective else ''}: {listed(shown) or 'all alike'}."]
    sentences += [f"{one} and {other} act together." for one, other in found.interactions]
    if found.idle:
        sentences.append(f"{listed(found.idle)} hardly {'matter' if found.idle[1:] else 'matters'}.")
    return " ".join(sentences)


def bound_lines(bounds: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    for bound in bounds:
        advice = f"Try {bound['suggestion']}." if bound["suggestion"] else "Widen it if the code allows that."
        yield (
            f"The range of {bound['parameter']} looks too narrow: {bound['objective']} is still improving at "
            f"its {bound['side']} bound, {bound['value']:g}. {advice}"
        )
