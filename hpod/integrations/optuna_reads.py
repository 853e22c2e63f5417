"""Which of the variables that an objective changes matter beyond its trial, judged by who reads them."""

from __future__ import annotations

import dis
import inspect
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hpod.runtime.variables import CONTAINERS, Reach

_ORDERINGS = ("<", "<=", ">", ">=")


def read_later(frame: types.FrameType | None, callbacks: Iterable[Any], objective: Any) -> set[str]:
    """The names that the callbacks read, and these frames from where they stand, with what those call."""
    reach = Reach(objective)
    reader = _Reader({"__main__", frame.f_globals.get("__name__") if frame else None}, reach)
    for callback in callbacks:
        method = inspect.getattr_static(callback, "__call__", None)
        reader.enter(method if inspect.isfunction(method) else getattr(callback, "__func__", callback), set())
    while frame:
        if frame.f_globals.get("__name__") in reader.modules:
            reader.follow(frame.f_code, {**frame.f_globals, **frame.f_locals}, set(), frame.f_lasti)
        frame = frame.f_back
    aliases = {each.name for each in reach.variables.values() if id(each.get()) in reader.containers}
    return reader.names | aliases


class _Reader:
    def __init__(self, modules: set[Any], reach: Reach) -> None:
        self.modules = modules
        self.names: set[str] = set()
        self.containers: set[int] = set()  # by id: the objective may have them under other names
        self._reach = reach
        self._seen = set(reach.codes[:1])  # if the script calls the objective, that sets its variables anew

    def follow(self, code: types.CodeType, scope: Mapping[str, Any], bound: set[str], start: int) -> None:
        """`bound`: the names that have been given new values by then."""
        for each in dis.get_instructions(code):
            if each.offset <= start:
                continue
            if each.opname in ("STORE_NAME", "STORE_GLOBAL", "STORE_DEREF"):
                bound.add(each.argval)
            if isinstance(each.argval, types.CodeType) and each.argval not in self._seen:
                self.follow(each.argval, scope, set(bound), -1)
            for name in _loaded(each):
                if each.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                    self._read_attribute(name, bound)
                elif name not in bound and (start >= 0 or name not in code.co_varnames):
                    self._read(name, scope.get(name), bound)

    def enter(self, function: Any, bound: set[str]) -> None:
        if inspect.isfunction(function) and function.__code__ not in self._seen:
            self._seen.add(function.__code__)
            if function.__module__ in self.modules or function.__code__ in self._reach.codes:
                self.follow(function.__code__, function.__globals__, set(bound), -1)

    def _read(self, name: str, value: Any, bound: set[str]) -> None:
        self.names.add(name)
        if issubclass(type(value), CONTAINERS):
            self.containers.add(id(value))
        self.enter(value, bound)

    def _read_attribute(self, name: str, bound: set[str]) -> None:
        self.names.add(name)
        for method in (each.get() for each in self._reach.variables.values() if each.name == name):
            self.enter(method, bound)


def tallied(reach: Reach) -> set[str]:
    """The names on the lines that compare or add up, as for a best score so far or a count."""
    names: set[str] = set()
    for code in reach.codes:
        starts = dict(dis.findlinestarts(code))
        lines: list[list[dis.Instruction]] = [[]]
        for instruction in dis.get_instructions(code):
            if instruction.offset in starts:
                lines.append([])
            lines[-1].append(instruction)
        for line in lines:
            if any(map(_tallies, line)):
                names.update(name for each in line for name in _loaded(each))
    return names


def _tallies(instruction: dis.Instruction) -> bool:
    if instruction.opname == "LOAD_GLOBAL":
        return instruction.argval in ("min", "max")
    if instruction.opname == "COMPARE_OP":
        return instruction.argval in _ORDERINGS
    return instruction.opname == "INPLACE_ADD" or instruction.argrepr == "+="


def _loaded(instruction: dis.Instruction) -> Iterator[str]:
    if instruction.opname.startswith("LOAD_") and instruction.opname != "LOAD_CONST":
        names = instruction.argval
        yield from map(str, names if isinstance(names, tuple) else [names])
