"""A W&B sweep's `command`, with its macros turned into placeholders."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

DEFAULT_COMMAND = ("${env}", "${interpreter}", "${program}", "${args}")
_PREFIXES = {"args_no_hyphens": "", "args_append_hydra": "+", "args_override_hydra": "++"}


def _literal(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


class CommandConverter:
    """`values` has the choices of each top-level parameter (a group is one mapping; a range has none).

    `renamed` has the parameters that go by another name in the experiment file.
    """

    def __init__(self, program: Any, values: Mapping[str, Sequence[Any]], renamed: Mapping[str, str]) -> None:
        self.notes: list[str] = []
        self._program = program
        self._values = values
        self._renamed = renamed
        self._passes_parameters = self._uses_program = False

    def convert(self, command: Sequence[Any]) -> list[str]:
        words = [word for item in command for word in self._item(str(item))]
        if self._values and not self._passes_parameters:
            self.notes.append("This command passes no parameters, so the program reads wandb.config.")
        if any("!s}" in word for word in words):
            self.notes.append(
                "{NAME!s} writes a value as W&B did, which is Python's way: True, None, [1, 2]."
            )
        if self._program is not None and not self._uses_program:
            self.notes.append(f"The command does not use program: {self._program}.")
        return words

    def _item(self, item: str) -> list[str]:
        macro = re.fullmatch(r"\$\{(\w+)\}", item)
        name = macro[1] if macro else ""
        if name == "env":
            return []
        if name == "interpreter":
            return ["python"]
        if name == "program":
            self._uses_program = True
            if self._program is None:
                self.notes.append("EDIT: the sweep names no program. Replace train.py with yours.")
            return [_literal(str(self._program or "train.py"))]
        if (arguments := self._arguments(name)) is not None:
            self._passes_parameters = True
            return arguments
        if macro and name not in self._values:
            self.notes.append(f"{item} is no W&B macro. Its agent leaves it out, and so does this command.")
            return []
        return ["".join(map(self._piece, re.split(r"(\$\{[^{}]*\})", item)))]

    def _piece(self, piece: str) -> str:
        if piece.startswith("${envvar:"):
            self.notes.append(f"EDIT: {piece} is not filled in. Write its value, or read it in the program.")
        elif piece.startswith("${") and piece[2:-1] in self._values:
            self._passes_parameters = True
            return self._placeholder(piece[2:-1])
        return _literal(piece)

    def _placeholder(self, name: str) -> str:
        """W&B's agent writes every value as Python's `str` does."""
        conversion = "!s" if name in self._having(list, dict, bool, type(None)) else ""
        return f"{{{self._renamed.get(name, name)}{conversion}}}"

    def _arguments(self, macro: str) -> list[str] | None:
        if macro in ("args_json", "args_json_file"):
            if macro == "args_json":
                self.notes.append("EDIT: ${args_json} was JSON text; the program now gets a file's path.")
            if dotted := [name for name in self._values if "." in name]:
                self.notes.append(f"In the file, dotted names such as {dotted[0]} are nested mappings.")
            return ["{config_file}"]
        if macro in ("args", "args_no_boolean_flags"):
            # {args} would leave these out, or make them switches, separate arguments and dotted options.
            spelt_out = self._having(list, dict, type(None)) + (self._having(bool) if macro == "args" else [])
            if macro != "args" and (mixed := [name for name in self._having(bool) if name in spelt_out]):
                self.notes.append(
                    f"EDIT: W&B passed a switch for true and nothing for false: {', '.join(mixed)}."
                )
            names = [name for name in self._values if name in spelt_out or name in self._renamed]
            return [f"--{name}={self._placeholder(name)}" for name in names] + ["{args}"]
        if macro == "args_no_equals":
            return [word for name in self._values for word in (f"--{name}", self._placeholder(name))]
        if macro in _PREFIXES:
            # {overrides} would quote text that W&B left for Hydra to read, such as [64,64] or null.
            return [f"{_PREFIXES[macro]}{name}={self._placeholder(name)}" for name in self._values]
        return None

    def _having(self, *kinds: type) -> list[str]:
        return [name for name, values in self._values.items() if any(type(each) in kinds for each in values)]
