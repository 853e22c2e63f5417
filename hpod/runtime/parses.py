"""What argparse made of a program's arguments, as `startup/hpod_argparse_record.py` wrote it down."""

from __future__ import annotations

import contextlib
import json
import os
from dataclasses import dataclass
from typing import Any

from hpod.model import codec


@dataclass(frozen=True)
class Action:
    """One `add_argument`, with what its `dest` held after the parse."""

    options: list[str]
    dest: str
    kind: str  # the name of argparse's class, or "custom"
    nargs: Any
    converter: str  # the name of a built-in type, or "custom"
    const: Any
    default: Any
    has_value: bool
    value: Any  # an object that JSON lacks is {"repr": text}

    @property
    def stores(self) -> bool:
        return self.kind == "_StoreAction"

    @property
    def is_switch(self) -> bool:
        sets_constant = self.kind in ("_StoreTrueAction", "_StoreFalseAction", "_StoreConstAction")
        return self.kind == "BooleanOptionalAction" or (sets_constant and isinstance(self.const, bool))


@dataclass(frozen=True)
class Use:
    action: int  # its place among the actions
    texts: list[str]


@dataclass(frozen=True)
class Parse:
    argv: list[str]
    arguments: list[str]  # what was parsed
    left_over: list[str]
    is_strict: bool  # parse_args, as opposed to parse_known_args
    by_library: bool
    actions: list[Action]
    uses: list[Use]  # in the order of the arguments

    def used(self) -> list[tuple[Action, list[str]]]:
        return [(self.actions[each.action], each.texts) for each in self.uses]

    @property
    def is_launcher(self) -> bool:
        """It keeps the rest of the arguments for another program, as torchrun does."""
        return self.by_library and any(each.nargs == "..." for each in self.actions)


class ParseLog:
    def __init__(self, path: str) -> None:
        self.path = path
        self.parses: list[Parse] = []
        self._offset = 0

    def read(self) -> bool:
        """Whether there was anything new."""
        try:
            if os.path.getsize(self.path) <= self._offset:
                return False
            with open(self.path, "rb") as file:
                file.seek(self._offset)
                *lines, _unfinished = file.read().split(b"\n")
        except OSError:
            return False
        for line in lines:
            self._offset += len(line) + 1
            with contextlib.suppress(ValueError):
                self.parses.append(codec.structure(Parse, json.loads(line)))
        return bool(lines)
