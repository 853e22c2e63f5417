"""Plain values: how bare words are read, how values are written, and when two are the same."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Hashable, Mapping
from typing import Any, TypeGuard

from hpod.model.errors import InputError
from hpod.model.kinds import KINDS

FALSE_IN_YAML_1_1 = ("no", "off")  # as PyYAML reads them. Here they are text
WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys(("null", "Null", "NULL", "None"), None),
}
CURLY_QUOTES = "\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb"
QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""

_INTEGER = re.compile(r"[-+]?(?:[0-9]{1,400}|[0-9]{1,3}(?:_[0-9]{3}){1,100})")
_BASED = re.compile(r"0x[0-9a-fA-F]{1,100}|0o[0-7]{1,100}")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "\\": "\\", '"': '"', "'": "'"}


def read_word(word: str) -> Any:
    """An unquoted value, by YAML 1.2's rules plus Python's `None` and `10_000`."""
    if word in WORDS:
        return WORDS[word]
    if word in ("", "~"):
        return None
    if _INTEGER.fullmatch(word):
        return int(word)
    if _BASED.fullmatch(word):
        return int(word, 0)
    if _FLOAT.fullmatch(word):
        return float(word)
    return float(word.replace(".", "")) if _NOT_FINITE.fullmatch(word) else word


def unquote(quoted: str) -> str:
    """The text of a match of `QUOTED`."""
    return _ESCAPE.sub(
        lambda match: chr(int(match[1][1:], 16)) if len(match[1]) > 1 else _ESCAPED.get(match[1], match[0]),
        quoted[1:-1],
    )


def refuse_lookalikes(text: str) -> None:
    """Name the characters that word processors and web pages put in place of the ones that were typed."""
    for character in text:
        if character in CURLY_QUOTES:
            raise InputError(f"{character} is a curly quote. Use straight quotes: \" or '.")
        if character in "\u00a0\u202f\u200b\ufeff":
            raise InputError(
                f"there is a no-break or invisible space (U+{ord(character):04X}). Use ordinary spaces."
            )
        if character in "\u2212\u2013":
            raise InputError(f"{character} is a typographic dash. Use the plain minus sign: -.")


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, (int, float)) and not isinstance(value, bool)


def identity(value: Any) -> Hashable:
    """Equal only for the same value of the same type, where Python would take True, 1 and 1.0 as one."""
    if isinstance(value, (list, tuple)):
        return ("list" if isinstance(value, list) else "tuple", tuple(map(identity, value)))
    if isinstance(value, Mapping):
        return ("mapping", frozenset((identity(key), identity(each)) for key, each in value.items()))
    if isinstance(value, float):
        return ("float", "nan" if math.isnan(value) else value)
    return (type(value).__name__, value if isinstance(value, Hashable) else repr(value))


def write_value(value: Any) -> str:
    """Text that both a prior and a YAML file read back as this value."""
    if kind := KINDS.get(type(value)):
        return f"{kind.name}({write_value(kind.parts(value))})"
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(write_value, value))}]"
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{write_value(key)}: {write_value(each)}' for key, each in value.items())}}}"
    if isinstance(value, float) and not math.isfinite(value):
        return ".nan" if math.isnan(value) else ".inf" if value > 0 else "-.inf"
    return json.dumps(value, ensure_ascii=False, default=repr)


def brief(value: Any) -> str:
    """A value, short enough for an error message."""
    text = write_value(value)
    return text if len(text) <= 80 else f"{text[:77]}..."
