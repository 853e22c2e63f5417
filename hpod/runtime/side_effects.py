"""What a function changes among the variables of its script, where the script itself will not see it."""

from __future__ import annotations

import contextlib
import dis
import functools
import inspect
import sys
import types
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any


def footprint(function: Callable[..., Any]) -> dict[str, Hashable]:
    """Differs for a variable that has been bound anew, or whose list, set or dict has other members."""
    return {name: _mark(value) for name, value in _variables(function) if not name.startswith("__")}


def changed(before: Mapping[str, Hashable], after: Mapping[str, Hashable]) -> list[str]:
    return [name for name, mark in after.items() if before.get(name) != mark]


def _mark(value: Any) -> Hashable:
    if type(value) in (int, float, str, bool):
        return repr(value)
    if isinstance(value, dict):
        return id(value), tuple((id(each), _length(each)) for each in list(value.values())[:100]), len(value)
    return id(value), _length(value)


def _length(value: Any) -> int:
    return len(value) if isinstance(value, (list, set, dict)) else 0


def _variables(function: Any) -> Iterator[tuple[str, Any]]:
    yield from list(vars(sys.modules["__main__"]).items())
    while isinstance(function, functools.partial):
        yield from function.keywords.items()
        function = function.func
    if not inspect.isfunction(function):
        yield from list(getattr(getattr(function, "__self__", function), "__dict__", {}).items())
        return
    yield from list(function.__globals__.items())
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it is not bound yet
            yield name, cell.cell_contents


def read_later(frame: types.FrameType | None, callbacks: Iterable[Any], but_by: Any) -> set[str]:
    """The names that the callbacks read, and these frames from where they stand, with what those call."""
    names: set[str] = set()
    seen = {getattr(getattr(but_by, "func", but_by), "__code__", None)}

    def follow(code: types.CodeType, scope: Mapping[str, Any], start: int = -1) -> None:
        for each in dis.get_instructions(code):
            if each.offset > start and each.opname.startswith("LOAD_") and each.opname != "LOAD_CONST":
                for name in each.argval if isinstance(each.argval, tuple) else [each.argval]:
                    names.add(str(name))
                    enter(scope.get(name))

    def enter(function: Any) -> None:
        if inspect.isfunction(function) and function.__module__ in modules and function.__code__ not in seen:
            seen.add(function.__code__)
            follow(function.__code__, function.__globals__)

    modules = {"__main__", frame.f_globals.get("__name__") if frame else None}
    for callback in callbacks:
        method = inspect.getattr_static(callback, "__call__", None)
        enter(method if inspect.isfunction(method) else getattr(callback, "__func__", callback))
    while frame:
        if frame.f_globals.get("__name__") in modules:
            follow(frame.f_code, frame.f_globals, frame.f_lasti)
        frame = frame.f_back
    return names
