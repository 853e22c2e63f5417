"""Counts and numbers the distinct combinations of finite parameters without listing them.

Parameters that no condition ties together multiply. Only the values of a parameter that some
condition names are walked through, each leaving a smaller problem of the same kind.
"""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from hpod.spec.limits import MAX_COUNTING_STEPS

if TYPE_CHECKING:
    from hpod.spec.space import Parameter

_MAX_DEPTH = 100


class Combinations(Protocol):
    size: int

    def at(self, index: int) -> dict[str, Any]: ...


def combine(parameters: Sequence[Parameter], constants: Mapping[str, Any]) -> Combinations | None:
    """None if they are infinitely many, or tied by more conditions than can be walked through."""
    if any(each.prior.size is None and each.when is None for each in parameters):
        return None
    try:
        return _Counter(constants).product(parameters, 0)
    except _UncountableError:
        return None


class _UncountableError(Exception):
    pass


class _Axis:
    def __init__(self, parameter: Parameter, size: int) -> None:
        self._parameter = parameter
        self.size = size

    def at(self, index: int) -> dict[str, Any]:
        return {self._parameter.name: self._parameter.prior.at(index)}


class _Product:
    """The last part varies fastest."""

    def __init__(self, parts: Sequence[Combinations]) -> None:
        self._parts = parts
        self.size = math.prod(part.size for part in parts)

    def at(self, index: int) -> dict[str, Any]:
        point: dict[str, Any] = {}
        for part in reversed(self._parts):
            index, within = divmod(index, part.size)
            point.update(part.at(within))
        return point


class _Branches:
    """One branch for each value of an axis."""

    def __init__(self, axis: _Axis, branches: Sequence[Combinations]) -> None:
        self._axis = axis
        self._branches = branches
        self._starts = [0, *itertools.accumulate(branch.size for branch in branches)]
        self.size = self._starts[-1]

    def at(self, index: int) -> dict[str, Any]:
        branch = bisect.bisect_right(self._starts, index) - 1
        return self._axis.at(branch) | self._branches[branch].at(index - self._starts[branch])


class _Counter:
    def __init__(self, constants: Mapping[str, Any]) -> None:
        self._values = dict(constants)
        self._steps = 0

    def product(self, parameters: Sequence[Parameter], depth: int) -> Combinations:
        self._steps += len(parameters)
        if self._steps > MAX_COUNTING_STEPS or depth > _MAX_DEPTH:
            raise _UncountableError
        return _Product([self._group(group, depth) for group in _tied_groups(parameters)])

    def _group(self, group: Sequence[Parameter], depth: int) -> Combinations:
        first, *rest = group
        if first.when and not first.when.holds(self._values):
            return self.product(rest, depth + 1)
        if first.prior.size is None or (rest and first.prior.size > MAX_COUNTING_STEPS):
            raise _UncountableError
        axis = _Axis(first, first.prior.size)
        if not rest:
            return axis
        shadowed = self._values.get(first.name)
        branches = []
        for index in range(axis.size):
            self._values[first.name] = first.prior.at(index)
            branches.append(self.product(rest, depth + 1))
        self._values[first.name] = shadowed
        return _Branches(axis, branches)


def _tied_groups(parameters: Sequence[Parameter]) -> list[list[Parameter]]:
    """The parameters split into groups that no condition connects, each in the given order."""
    leaders = {each.name: each.name for each in parameters}

    def leader(name: str) -> str:
        while leaders[name] != name:
            name = leaders[name]
        return name

    for each in parameters:
        for name in each.needs & leaders.keys():
            leaders[leader(each.name)] = leader(name)
    groups: dict[str, list[Parameter]] = {}
    for each in parameters:
        groups.setdefault(leader(each.name), []).append(each)
    return list(groups.values())
