"""Writes down what argparse made of a program's arguments, and changes nothing about it.

It is imported by programs whose Python is older and has no hpod, so it needs only the standard library.
`hpod.runtime.parses` reads what it writes: a line of JSON for each parse.
"""

from __future__ import annotations

import _thread  # this and sys._getframe, since threading and inspect would slow every program's start
import contextlib
import functools
import importlib
import json
import os
import sys

TYPE_CHECKING = False  # importing typing would slow the start of every Python that the program runs
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

#: Holds the path of the file to append to.
RECORD_VARIABLE = "HPOD_PARSED_ARGUMENTS"
_MOST_PARSES = 50  # of one process, which may parse in a loop
_MOST_ITEMS = 1000
_LONGEST_REPR = 200


def watch() -> None:
    """argparse is not imported for it, since the program's own modules may shadow what argparse needs."""
    path = os.environ.get(RECORD_VARIABLE)
    if not path:
        return
    recorder = _Recorder(path)
    tyro_record = importlib.import_module("hpod_tyro_record")
    after_import = importlib.import_module("hpod_after_import").after_import
    after_import("tyro", lambda tyro: tyro_record.attach(tyro, recorder.write))
    after_import("argparse", recorder.attach)


class _Parse:
    """One call by the program, with those of the subparsers inside it."""

    def __init__(self) -> None:
        self.parsers: list[Any] = []
        self.uses: list[tuple[Any, list[str]]] = []  # each action that was given, with its arguments


class _Recorder:
    def __init__(self, path: str) -> None:
        self._path = path
        self._left = _MOST_PARSES
        self._open: dict[int, _Parse] = {}  # by thread

    def attach(self, argparse: Any) -> None:
        parser: Any = getattr(argparse, "ArgumentParser", None)
        # argparse has no public way to see which arguments went to an action, or to list the actions.
        if not hasattr(parser, "_get_values"):
            return
        parser._get_values = self._noting_uses(parser._get_values)
        for name in (
            "parse_args",
            "parse_known_args",
            "parse_intermixed_args",
            "parse_known_intermixed_args",
        ):
            setattr(parser, name, self._recording(getattr(parser, name), "known" not in name))

    def _noting_uses(self, get_values: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(get_values)
        def noting(parser: Any, action: Any, arg_strings: list[str]) -> Any:
            parse = self._open.get(_thread.get_ident())
            if parse is not None:
                parse.uses.append((action, list(arg_strings)))
            return get_values(parser, action, arg_strings)

        return noting

    def _recording(self, method: Callable[..., Any], is_strict: bool) -> Callable[..., Any]:
        @functools.wraps(method)
        def recording(parser: Any, *arguments: Any, **keywords: Any) -> Any:
            thread = _thread.get_ident()
            if thread in self._open:
                self._open[thread].parsers.append(parser)
                return method(parser, *arguments, **keywords)
            parse = self._open[thread] = _Parse()
            parse.parsers.append(parser)
            try:
                result = method(parser, *arguments, **keywords)
            finally:
                del self._open[thread]
            given = arguments[0] if arguments else keywords.get("args")
            # Whatever goes wrong with the record, the program must not notice.
            with contextlib.suppress(Exception):
                namespace, left_over = (result, []) if is_strict else result
                caller = sys._getframe(1).f_code.co_filename
                self.write({**_describe(parse, namespace), **_context(given, left_over, is_strict, caller)})
            return result

        return recording

    def write(self, record: dict[str, Any]) -> None:
        if self._left > 0:
            self._left -= 1
            # One write in append mode, so that the lines of several processes do not mix.
            with open(self._path, "ab", buffering=0) as file:
                file.write(json.dumps(record).encode() + b"\n")


def _context(given: Any, left_over: list[str], is_strict: bool, caller: str) -> dict[str, Any]:
    return {
        "argv": sys.argv,
        "arguments": sys.argv[1:] if given is None else list(given),
        "left_over": left_over,
        "is_strict": is_strict,
        "by_library": "site-packages" in caller or "dist-packages" in caller,
    }


def _describe(parse: _Parse, namespace: Any) -> dict[str, Any]:
    actions = list({id(each): each for parser in parse.parsers for each in parser._actions}.values())
    places = {id(each): place for place, each in enumerate(actions)}
    return {
        "actions": [_action(each, vars(namespace)) for each in actions],
        "uses": [
            {"action": places[id(each)], "texts": texts} for each, texts in parse.uses if id(each) in places
        ],
    }


def _action(action: Any, values: dict[str, Any]) -> dict[str, Any]:
    is_standard = type(action).__module__ == "argparse"
    converter = "custom" if action.type is not None else "str"
    if any(action.type is each for each in (bool, int, float, str, list, tuple)):
        converter = action.type.__name__
    return {
        "options": list(action.option_strings),
        "dest": str(action.dest),
        "kind": type(action).__name__ if is_standard else "custom",
        "nargs": _plain(action.nargs),
        "converter": converter,
        "const": _plain(action.const),
        "default": _plain(action.default),
        "has_value": action.dest in values,
        "value": _plain(values.get(action.dest)),
    }


def _plain(value: Any, depth: int = 0) -> Any:
    """An object that JSON lacks becomes a mapping with its repr."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) in (list, tuple) and len(value) <= _MOST_ITEMS and depth < 3:
        return [_plain(each, depth + 1) for each in value]
    return {"repr": repr(value)[:_LONGEST_REPR]}
