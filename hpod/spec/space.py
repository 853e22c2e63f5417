"""The search space: parameters, their priors, and the conditions under which they exist."""

from __future__ import annotations

import functools
import random
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hpod.model.errors import did_you_mean
from hpod.spec.combinations import Combinations, combine
from hpod.spec.expressions import Expression, parse_expression
from hpod.spec.keys import flat_space
from hpod.spec.limits import MAX_PARAMETERS
from hpod.spec.places import SettingError, at_key
from hpod.spec.priors import Grid, Prior, parse_prior
from hpod.spec.values import identity

_ABSENT = object()


@dataclass(frozen=True)
class Parameter:
    name: str
    prior: Prior
    when: Expression | None = None

    @property
    def needs(self) -> frozenset[str]:
        """The names in its condition."""
        return self.when.names if self.when else frozenset()


class Space:
    """Points are flat mappings with dotted names, and hold only their active parameters."""

    def __init__(
        self,
        parameters: Iterable[Parameter] = (),
        constants: Mapping[str, Any] | None = None,
        is_open: bool = False,
    ):
        """`is_open`: trials ask for parameters as they run, so that there may be more than these."""
        self.is_open = is_open
        self.constants = dict(constants or {})
        self.parameters = _in_order(list(parameters), self.constants)
        self.names = tuple(each.name for each in self.parameters)
        self._by_name = dict(zip(self.names, self.parameters, strict=True))

    @classmethod
    def from_dict(cls, written: Mapping[str, Any], constants: Mapping[str, Any] | None = None) -> Space:
        """From the file's syntax. A `when` on a group holds for every parameter in it."""
        priors = {}
        conditions = {}
        for key, value in flat_space(written).items():
            with at_key(f"space.{key}"):
                if key.endswith(".when"):
                    conditions[key.removesuffix("when")] = parse_expression(value)
                elif reserved := {"prior", "when"} & set(key.split(".")):
                    raise SettingError(
                        f"space.{key}",
                        f"{min(reserved)} is reserved. Indent it under a parameter, or rename it.",
                    )
                else:
                    priors[key] = parse_prior(value)
        for group in conditions:
            if not any(f"{name}.".startswith(group) for name in priors):
                raise SettingError(f"space.{group}when", "has no prior. Add one, like prior: uniform(0, 1).")
        parameters = []
        for name, prior in priors.items():
            # Beside a parameter `a`, the condition of `a` is its own, and not that of a parameter `a.b`.
            own = [
                when
                for group, when in conditions.items()
                if group == f"{name}." or (name.startswith(group) and group[:-1] not in priors)
            ]
            if len(own) > 1:
                own = [parse_expression(" and ".join(f"({when.text})" for when in own))]
            parameters.append(Parameter(name, prior, own[0] if own else None))
        return cls(parameters, constants)

    def to_dict(self) -> dict[str, Any]:
        return {
            each.name: {"prior": each.prior.text, "when": each.when.text} if each.when else each.prior.text
            for each in self.parameters
        }

    def __getitem__(self, name: str) -> Parameter:
        return self._by_name[name]

    def __contains__(self, name: object) -> bool:
        return name in self._by_name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Space) and self._by_name == other._by_name

    def __hash__(self) -> int:
        return hash(frozenset(self.parameters))

    def __repr__(self) -> str:
        return f"Space({self.to_dict()})"

    def _build(self, choose: Callable[[Parameter], Any]) -> dict[str, Any]:
        point = {}
        seen = dict(self.constants)
        for each in self.parameters:
            if (each.when is None or each.when.holds(seen)) and (value := choose(each)) is not _ABSENT:
                point[each.name] = seen[each.name] = value
        return point

    def from_unit(self, units: Sequence[float]) -> dict[str, Any]:
        """The point for one number in [0, 1] per parameter, active or not."""
        return self._complete({}, units)

    def _complete(self, given: Mapping[str, Any], units: Sequence[float]) -> dict[str, Any]:
        by_name = dict(zip(self.names, units, strict=True))
        return self._build(
            lambda each: given[each.name] if each.name in given else each.prior.from_unit(by_name[each.name])
        )

    def complete(self, given: Mapping[str, Any], rng: random.Random) -> dict[str, Any]:
        """A point that has the given values where they are active, and draws for the rest."""
        return self._complete(given, [rng.random() for _ in self.parameters])

    def sample(self, rng: random.Random) -> dict[str, Any]:
        return self.complete({}, rng)

    def active(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """`params` without its inactive and unknown names."""
        return self._build(lambda each: params.get(each.name, _ABSENT))

    def contains(self, params: Mapping[str, Any]) -> bool:
        point = self._build(lambda each: params.get(each.name))
        return point.keys() == params.keys() and all(
            self[name].prior.contains(value) for name, value in point.items()
        )

    def key(self, params: Mapping[str, Any]) -> Hashable:
        """Equal for points whose active values are the same, and of the same types."""
        return frozenset((name, identity(value)) for name, value in self.active(params).items())

    @functools.cached_property
    def _points(self) -> Combinations | None:
        return None if self.is_open else combine(self.parameters, self.constants)

    @property
    def size(self) -> int | None:
        """The number of distinct points. None if it is infinite, or too tangled in conditions to count."""
        return self._points.size if self._points else None

    @property
    def finite(self) -> bool:
        return self.size is not None

    def point(self, index: int) -> dict[str, Any]:
        """Point number `index` of a finite space."""
        if self._points is None or not 0 <= index < self._points.size:
            raise IndexError(f"the space has no point number {index}")
        point = self._points.at(index)
        return {name: point[name] for name in self.names if name in point}

    def points(self) -> Iterator[dict[str, Any]]:
        if self.size is None:
            raise ValueError("only a finite space can list its points")
        return map(self.point, range(self.size))

    @functools.cached_property
    def _grid(self) -> Combinations | None:
        # An axis whose condition hangs on a draw cannot be judged ahead, so it is counted as active.
        drawn: set[str] = set()
        axes = []
        for each in self.parameters:
            if not isinstance(each.prior, Grid) or each.needs & drawn:
                drawn.add(each.name)
            if isinstance(each.prior, Grid):
                axes.append(replace(each, when=None) if each.name in drawn else each)
        if not axes:
            return None
        if (grid := combine(axes, self.constants)) is None:
            raise SettingError(
                "space", "the grid has too many conditions to count. Use fewer, or plain lists."
            )
        return grid

    @property
    def grid_size(self) -> int | None:
        """The number of distinct combinations of the grid() axes. None without such axes."""
        return self._grid.size if self._grid else None

    def grid_point(self, index: int, rng: random.Random) -> dict[str, Any]:
        """Combination `index` of the grid() axes, starting over past the last, with the rest drawn."""
        return self.complete(self._grid.at(index % self._grid.size) if self._grid else {}, rng)


def _in_order(parameters: Sequence[Parameter], constants: Mapping[str, Any]) -> tuple[Parameter, ...]:
    """The given order, except that a parameter waits for those that its condition names."""
    if len(parameters) > MAX_PARAMETERS:
        raise SettingError("space", f"has {len(parameters)} parameters; the limit is {MAX_PARAMETERS}.")
    waiting = {each.name: each for each in parameters}
    if len(waiting) != len(parameters):
        raise SettingError("space", "two parameters have the same name. Remove one.")
    for each in parameters:
        if unknown := each.needs - waiting.keys() - constants.keys():
            name = min(unknown)
            advice = did_you_mean(name, [*waiting, *constants]) or f' If it is text, quote it: "{name}".'
            raise SettingError(f"space.{each.name}.when", f"{name} is not a parameter or a constant.{advice}")
    ordered = []
    while waiting:
        ready = next((each for each in waiting.values() if waiting.keys().isdisjoint(each.needs)), None)
        if ready is None:
            cycle = _cycle(waiting)
            raise SettingError(
                f"space.{cycle[0]}.when", f"conditions form a cycle: {' -> '.join(cycle)}. Remove one."
            )
        ordered.append(waiting.pop(ready.name))
    return tuple(ordered)


def _cycle(waiting: Mapping[str, Parameter]) -> list[str]:
    path = [next(iter(waiting))]
    while path[-1] not in path[:-1]:
        path.append(min(waiting[path[-1]].needs & waiting.keys()))
    return path[path.index(path[-1]) :]
