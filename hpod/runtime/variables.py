"""The variables that a function can reach in the user's own code, known by the same path in each process."""

from __future__ import annotations

import argparse
import collections
import contextlib
import dis
import functools
import itertools
import pathlib
import sys
import sysconfig
import types
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from hpod.model.names import ABSENT

#: A module's name, or "" for the function itself, and then the names that lead from there to a variable.
Path = tuple[str, ...]

CONTAINERS = (list, dict, set)
_MOST_OWNERS = 2000
_MOST_MARKED = 100  # members of one container, from its end
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


@dataclass(frozen=True)
class Variable:
    """A global, an attribute, a cell of a closure, or an argument of a partial."""

    owner: Any
    name: str

    def get(self) -> Any:
        if isinstance(self.owner, types.CellType):
            with contextlib.suppress(ValueError):  # it is not bound yet
                return self.owner.cell_contents
            return ABSENT
        return (self.owner if isinstance(self.owner, dict) else vars(self.owner)).get(self.name, ABSENT)

    def set(self, value: Any, in_place: bool) -> None:
        """`in_place`: a container is refilled, so that its other names see the change too."""
        old = self.get()
        if in_place and isinstance(old, list) and isinstance(value, list):
            old[:] = value
        elif in_place and isinstance(old, (dict, set)) and type(old) is type(value):
            old.clear()
            old.update(value)
        elif isinstance(self.owner, types.CellType):
            self.owner.cell_contents = value
        elif isinstance(self.owner, dict):
            self.owner[self.name] = value
        else:
            setattr(self.owner, self.name, value)


class Reach:
    """What a function can reach at this moment. The insides of a library's objects are left out."""

    def __init__(self, function: Any) -> None:
        self.variables: dict[Path, Variable] = {}
        self.codes: list[types.CodeType] = []
        self._owners: dict[Path, Any] = {}
        self._seen: set[int] = set()
        self._waiting: collections.deque[tuple[Path, Any]] = collections.deque([(("",), function)])
        while self._waiting and len(self._seen) < _MOST_OWNERS:
            self._enter(*self._waiting.popleft())
        # The values are held so that no other object can take their ids.
        self._values = {path: each.get() for path, each in self.variables.items()}
        self._marks = {path: _mark(value) for path, value in self._values.items()}

    def find(self, path: Path) -> Variable | None:
        """Also an attribute that its object does not have yet."""
        owner = self._owners.get(path[:-1])
        return self.variables.get(path) or (None if owner is None else Variable(owner, path[-1]))

    def changes(self, earlier: Reach) -> dict[Path, bool]:
        """The variables that have changed since, each with whether it still holds the same object."""
        changed = {}
        for path, value in self._values.items():
            if value is ABSENT or path[-1].startswith("__") or self._marks[path] == earlier._marks.get(path):
                continue
            in_place = value is earlier._values.get(path)
            before = earlier.find(path)
            # The attributes of a new object are no change of their own.
            if in_place or (before and before.owner is self.variables[path].owner):
                changed[path] = in_place
        return changed

    def _enter(self, path: Path, value: Any) -> None:
        if id(value) in self._seen:
            return
        kind = type(value)  # isinstance would ask a proxy for its class
        if kind is types.FunctionType:
            self._enter_function(path, value)
        elif issubclass(kind, functools.partial):
            self._waiting.append(((*path, "func"), value.func))
            given = {str(index): each for index, each in enumerate(value.args)}
            self._add_all(path, given | value.keywords)
        elif kind in (types.MethodType, staticmethod, classmethod):
            self._waiting.append(((*path, "__func__"), value.__func__))
            self._waiting.append(((*path, "__self__"), getattr(value, "__self__", None)))
        elif issubclass(kind, type) and _is_own(value.__module__):
            self._add_all((value.__module__, value.__qualname__), value)
            self._waiting.extend((path, each) for each in value.__bases__)
        elif kind in (types.SimpleNamespace, argparse.Namespace) or _is_own(kind.__module__):
            self._add_all(path, getattr(value, "__dict__", {}))
            self._waiting.append((path, kind))
        else:
            return
        self._seen.add(id(value))

    def _enter_function(self, path: Path, function: types.FunctionType) -> None:
        """A library's function may be a decorator's, with the user's in its closure."""
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            self._add(path, cell, name)
        module = function.__globals__.get("__name__", "")
        if not _is_own(module):
            return
        for code in _with_inner(function.__code__):
            self.codes.append(code)
            for name in _globals_of(code):
                self._add((module,), function.__globals__, name)
                other = function.__globals__.get(name)
                if type(other) is types.ModuleType and _is_own(other.__name__):
                    for attribute in filter(vars(other).__contains__, code.co_names):
                        self._add((other.__name__,), vars(other), attribute)

    def _add_all(self, path: Path, owner: Any) -> None:
        self._owners[path] = owner
        for name in list(owner if isinstance(owner, dict) else vars(owner)):
            self._add(path, owner, name)

    def _add(self, path: Path, owner: Any, name: str) -> None:
        variable = self.variables[(*path, name)] = Variable(owner, name)
        self._waiting.append(((*path, name), variable.get()))


def _is_own(module: str | None) -> bool:
    if module == "__main__" or module not in sys.modules:  # one that was pickled by value is not there
        return True
    file = getattr(sys.modules[module], "__file__", None) or _STANDARD_LIBRARY
    return module.split(".")[0] != "hpod" and not _is_installed(module, file)


@functools.cache
def _is_installed(module: str, file: str) -> bool:
    """Also with `pip install --target`."""
    if file.startswith(_STANDARD_LIBRARY) or "-packages" in file:
        return True
    place = pathlib.Path(file)
    depth = module.count(".") + (place.stem == "__init__")
    return any(any(root.glob("*.dist-info")) for root in place.parents[depth : depth + 1])


def _with_inner(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, types.CodeType):
            yield from _with_inner(each)


@functools.lru_cache(maxsize=4096)
def _globals_of(code: types.CodeType) -> list[str]:
    names = (each.argval for each in dis.get_instructions(code) if each.opname.endswith("_GLOBAL"))
    return list(dict.fromkeys(names))


def _mark(value: Any, depth: int = 2) -> Hashable:
    """Differs for another object, and for a container with other members."""
    kind = type(value)
    if kind in (int, float, str, bool):
        return repr(value)
    if not issubclass(kind, CONTAINERS):
        return id(value)
    members = value.values() if isinstance(value, dict) else () if isinstance(value, set) else value
    latest = list(itertools.islice(reversed(members), _MOST_MARKED if depth else 0))
    return id(value), len(value), tuple(_mark(each, depth - 1) for each in latest)
