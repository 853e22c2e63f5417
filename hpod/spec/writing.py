"""The pieces of an experiment file that hpod writes. Whatever a text holds, it reads back as that text."""

from __future__ import annotations

import re
import shlex
import textwrap
from typing import Any

from hpod.model.errors import InputError
from hpod.spec.command import split_command
from hpod.spec.values import FALSE_IN_YAML_1_1, read_word, write_value

_WIDTH = 100


def yaml_value(value: Any) -> str:
    """On one line, and without quotes where none are needed."""
    is_word = isinstance(value, str) and re.fullmatch(r"[A-Za-z_][\w./-]*", value)
    if is_word and read_word(value) == value and value.lower() not in FALSE_IN_YAML_1_1:
        return str(value)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in write_value(value))


def command_text(words: list[str]) -> str:
    """One line where that reads back as the same arguments, else a list."""
    line = " ".join(word if re.fullmatch(r"[\w{}=+./:,@%!-]+", word) else shlex.quote(word) for word in words)
    try:
        if list(split_command(line)) != words:
            return yaml_value(words)
    except InputError:
        return yaml_value(words)
    bare = re.fullmatch(r"[A-Za-z][\w{}=+./! -]*", line) and read_word(line) == line
    return line if bare else yaml_value(line)


def comment_lines(note: str, indent: str = "", hang: str = "") -> list[str]:
    printable = "".join(each if each.isprintable() else " " for each in note)
    wrapped = textwrap.wrap(printable, _WIDTH, break_long_words=False, break_on_hyphens=False)
    return [f"{indent}# {hang}{line}" for line in wrapped]
