"""The space that trials reveal by what they ask for, with the conditions that explain who asked what."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from hpod.model.errors import InputError
from hpod.model.kinds import as_json
from hpod.model.plugins import TrialView
from hpod.model.ranges import Range
from hpod.model.states import TrialState
from hpod.model.trial import Trial
from hpod.spec import ranges
from hpod.spec.expressions import Expression, parse_expression, quote_name
from hpod.spec.limits import MAX_PARAMETERS
from hpod.spec.priors import Choices, Prior, Uniform
from hpod.spec.space import Parameter, Space
from hpod.spec.values import identity, write_value

_MOST_PATHS = 64
_MOST_ON_A_PATH = 24

_Point = Mapping[str, Any]


def space_of(declared: Space, trials: Iterable[Trial | TrialView]) -> Space:
    """The declared space and what these trials asked for. It is `declared` itself if they asked nothing."""
    discovery = Discovery(declared)
    asking = [each for each in trials if each.asked]
    for trial in asking:
        discovery.enter(trial)
    return discovery.space() if asking else declared


class Discovery:
    """A wrong condition does no harm: a trial draws for itself what it was not offered, and so refutes it."""

    def __init__(self, declared: Space) -> None:
        self._declared = declared
        self._ranges: dict[str, Range] = {}
        # The latest points of ended trials, by the path that they took: the names that they have, in order.
        self._paths: dict[tuple[str, ...], collections.deque[_Point]] = {}
        self._space: Space | None = None

    def enter(self, trial: Trial | TrialView) -> None:
        for name, asked in trial.asked.items():
            known = self._ranges.get(name)
            is_full = len(self._ranges) + len(self._declared.names) >= MAX_PARAMETERS
            if name in self._declared or (known is None and is_full):
                continue
            self._ranges[name] = ranges.covering(known or asked, asked)
            if self._ranges[name] != known:
                self._space = None
        if trial.asked and trial.state in (TrialState.COMPLETED, TrialState.STOPPED):
            self._enter_path(trial.params, trial.asked)

    def _enter_path(self, point: _Point, asked: Iterable[str]) -> None:
        names = (name for name in (*self._declared.names, *asked) if name in point)
        path = tuple(name for name in names if name in self._ranges or name in self._declared)
        points = self._paths.pop(path, None) or collections.deque(maxlen=_MOST_ON_A_PATH)
        points.append(point)
        self._paths[path] = points
        if len(self._paths) > _MOST_PATHS:
            del self._paths[next(iter(self._paths))]
        if self._space and not all(_explains(each, point) for each in self._space.parameters):
            self._space = None

    def space(self) -> Space:
        if self._space is None:
            known = {each.name: each for each in self._declared.parameters}
            # What decides whether a parameter is asked for comes before it on every path.
            places = {name: place for path in self._paths for place, name in enumerate(path)}
            waiting = self._ranges.keys() - known.keys()
            for name in sorted(waiting, key=lambda each: (self._depth(each), places.get(each, 0), each)):
                known[name] = Parameter(name, ranges.prior_of(self._ranges[name]), self._when(name, known))
            in_order = [known[name] for name in dict.fromkeys((*self._declared.names, *self._ranges))]
            self._space = Space(in_order, self._declared.constants, is_open=True)
        return self._space

    def _depth(self, name: str) -> int:
        return sum(name not in path for path in self._paths)

    def _when(self, name: str, known: Mapping[str, Parameter]) -> Expression | None:
        with_it = [path for path in self._paths if name in path]
        present = [point for path in with_it for point in self._paths[path]]
        absent = [point for path, points in self._paths.items() if name not in path for point in points]
        if not present or not absent:
            return None
        before = set(known).intersection(*(path[: path.index(name)] for path in with_it))
        # The fewer values a parameter has, the less likely it is to tell the two groups apart by chance.
        deciders = sorted((known[each].prior.size or 0, each) for each in before if known[each].prior.size)
        for _, decider in deciders:
            excluded = [point[decider] for point in absent if decider in point]
            for when in _conditions(known[decider], excluded):
                if all(map(when.holds, present)) and not any(map(when.holds, absent)):
                    return when
        return None


def _explains(parameter: Parameter, point: _Point) -> bool:
    return (parameter.when is None or parameter.when.holds(point)) == (parameter.name in point)


def _conditions(decider: Parameter, excluded: Sequence[Any]) -> Iterator[Expression]:
    """Those that may rule out these values of it, and allow all that have not been seen yet."""
    if not excluded:
        yield from filter(None, [decider.when])
        return
    with contextlib.suppress(InputError):  # not every value can be written in an expression
        for test in _tests(decider.prior, excluded):
            yield parse_expression(f"{quote_name(decider.name)} {test}")


def _tests(prior: Prior, excluded: Sequence[Any]) -> list[str]:
    if isinstance(prior, Choices):
        ruled_out = set(map(identity, excluded))
        allowed = [each for each in prior.values if identity(each) not in ruled_out]
        return [f"in {write_value(as_json(allowed))}"]
    is_ordered = isinstance(prior, Uniform) and all(map(prior.contains, excluded))
    return [f"> {max(excluded)!r}", f"< {min(excluded)!r}"] if is_ordered else []
