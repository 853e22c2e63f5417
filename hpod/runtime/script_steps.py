"""What the steps of a script's set-up do in a trial. Stored pickles call these functions by name."""

from __future__ import annotations

import contextlib
import functools
import importlib
import logging
import operator
import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple


class Reference(NamedTuple):
    """A way from a module to an object. A part is an attribute's name, or a key in a tuple."""

    module: str
    parts: tuple[Any, ...] = ()

    def resolve(self) -> Any:
        found: Any = sys.modules.get(self.module) or importlib.import_module(self.module)
        for part in self.parts:
            found = getattr(found, part) if isinstance(part, str) else found[part[0]]
        return found

    def __str__(self) -> str:
        parts = (f".{each}" if isinstance(each, str) else f"[{each[0]!r}]" for each in self.parts)
        return self.module + "".join(parts)


def assign(target: Reference, value: Any) -> None:
    *way, last = target.parts
    owner = Reference(target.module, tuple(way)).resolve()
    if isinstance(last, str):
        setattr(owner, last, value)
    else:
        operator.setitem(owner, last[0], value)


def call(target: Reference, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    target.resolve()(*arguments, **keywords)


def decorate(target: Reference, arguments: Sequence[Any], keywords: Mapping[str, Any], value: Any) -> None:
    target.resolve()(*arguments, **keywords)(value)


def restore(rebound: Mapping[Reference, Any], changed: Mapping[Reference, Any]) -> None:
    """A changed object is filled in place, since other modules may hold it too."""
    for target, value in changed.items():
        if not _refill(target.resolve(), value):
            assign(target, value)
    for target, value in rebound.items():
        assign(target, value)


def _refill(own: Any, value: Any) -> bool:
    if own is value or type(own) is not type(value) or callable(own):
        return False
    if hasattr(own, "__dict__"):
        vars(own).clear()
        vars(own).update(vars(value))
    if isinstance(own, list):
        own[:] = value
    elif isinstance(own, (dict, set)):
        # A subclass may refuse changes, as a frozen configuration does.
        kind: Any = dict if isinstance(own, dict) and not hasattr(own, "move_to_end") else type(own)
        kind.clear(own)
        kind.update(own, value)
    return isinstance(own, (list, dict, set)) or hasattr(own, "__dict__")


def filter_warnings(filters: Sequence[tuple[Any, str, str, str, str, int]]) -> None:
    """In order of precedence. A category that nothing has imported cannot be raised either."""
    for action, message, home, name, module, line in reversed(filters):
        with contextlib.suppress(KeyError, AttributeError):
            category: Any = functools.reduce(getattr, name.split("."), sys.modules[home])
            warnings.filterwarnings(action, message, category, module, line)


def configure_loggers(disabled_up_to: int, loggers: Mapping[str, Mapping[str, Any]]) -> None:
    logging.disable(disabled_up_to)
    for name, attributes in loggers.items():
        logger = logging.getLogger(name)
        vars(logger).update(attributes)
        logger.setLevel(logger.level)  # which clears the caches


def handler(kind: type[logging.Handler], attributes: Mapping[str, Any], stream: str | None) -> Any:
    built = kind.__new__(kind)
    logging.Handler.__init__(built)
    vars(built).update(attributes)
    if stream:
        vars(built)["stream"] = getattr(sys, stream)
    return built


def file_handler(path: str, encoding: str | None, attributes: Mapping[str, Any]) -> logging.Handler:
    """It appends, or trials would erase each other's lines. Without its folder, it goes to the log."""
    is_here = os.path.isdir(os.path.dirname(path))
    built = logging.FileHandler(path, encoding=encoding, delay=True) if is_here else logging.StreamHandler()
    vars(built).update(attributes)
    return built


class Later(functools.partial[Any]):
    """A call whose result takes its place when it is unpickled."""

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return self.func, self.args
