"""The patterns under `metrics`, which find numbers in a program's output as a person would."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from hpod.model.errors import InputError
from hpod.spec.places import at_key
from hpod.spec.values import brief

#: The pattern of this name sets the step.
STEP = "step"

_PARTS = re.compile(r"(\{\{|\}\}|\{float\}|\{int\}|\{_\})")
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_SIGN = "[-+\N{MINUS SIGN}]?"
_SEPARATORS = ",_'\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_EXPONENT = r"(?:[eE][-+]?\d+|[dD][-+]\d+)?"
# As in tensor(0.5, device='cpu'), np.float64(0.5), array([17.]), [[0.5]] and '0.5'.
_OPENING = r"(?P<call>[A-Za-z_][\w.]*\(\s*)?(?P<list>\[+\s*)?(?P<quote>['\"])?"
_CLOSING = r"(?(quote)['\"])(?(list),?\s*\]+)(?(call)(?:,\s*[A-Za-z_](?:[^()]|\([^()]*\))*)?\))"
_DECIMAL_COMMA = re.compile(r"[-+]?(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+|[\d,]+),\d+(?![\d.])")
_TO_PYTHON = str.maketrans({"\N{MINUS SIGN}": "-", "d": "e", "D": "e"} | dict.fromkeys(_SEPARATORS))


@dataclass(frozen=True)
class Found:
    """One place in a line where a pattern matches."""

    value: float
    written: str
    start: int  # of the pattern's text
    end: int  # of the number


def as_shown(line: str) -> str:
    """What a terminal would be left showing."""
    return _COLOUR.sub("", line.rstrip("\r\n").rpartition("\r")[2])


class Pattern:
    """Literal text around one `{float}` or `{int}`. `{_}` stands for any one word or number."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text = text.strip()
        parts = _PARTS.split(text)
        slots = [index for index, part in enumerate(parts) if part in ("{float}", "{int}")]
        if len(slots) != 1:
            advice = "Try 'val_loss={float}'."
            if slots:
                advice = (
                    "Write {_} for each value to skip, as in '{_} {_} {float}' for a table's third column."
                )
            raise InputError(f"a pattern is literal text around one {{float}}, got {brief(text)}. {advice}")
        #: The text before the number.
        self.label = "".join(parts[: slots[0]]).replace("{_}", " ")
        self.is_followed = any(parts[slots[0] + 1 :])
        self._expression = re.compile(_expression(parts, slots[0]))

    def matches(self, shown: str) -> bool:
        return self._expression.search(shown) is not None

    def find(self, shown: str) -> list[Found]:
        found = []
        for match in self._expression.finditer(shown):
            written = match["number"]
            comma = None if self.is_followed else _DECIMAL_COMMA.match(shown, match.start("number"))
            if comma and comma.end() > match.end("number"):
                raise InputError(
                    f"metrics.{self.name}: the comma in {comma[0]} may be a decimal point or lie between "
                    f"two values, in the line {shown.strip()[:200]!r}. Print a point, or end the pattern "
                    "with a comma."
                )
            found.append(
                Found(float(written.translate(_TO_PYTHON)), written, match.start(), match.end("number"))
            )
        return found


class MetricPatterns:
    def __init__(self, metrics: Mapping[str, str]) -> None:
        self._patterns = []
        for name, text in metrics.items():
            with at_key(f"metrics.{name}"):
                self._patterns.append(Pattern(name, text))

    def __iter__(self) -> Iterator[Pattern]:
        return iter(self._patterns)


def _expression(parts: list[str], slot: int) -> str:
    before = "".join(_piece(parts, index) for index in range(slot))
    after = "".join(_piece(parts, index) for index in range(slot + 1, len(parts)))
    # Where the pattern itself has commas between values, none lies within one.
    has_commas = "," in (parts[slot - 1], parts[slot + 1])
    separators = _SEPARATORS.replace(",", "") if has_commas else _SEPARATORS
    digits = rf"(?:[1-9]\d{{0,2}}(?:[{separators}]\d{{3}})+(?!\d)|\d+)"
    if parts[slot] == "{int}" and after:
        number = digits
    else:
        number = rf"(?:(?:{digits}\.?\d*|\.\d+){_EXPONENT}|(?i:nan|inf(?:inity)?)\b)"
    value = rf"{_OPENING}(?P<number>{_SIGN}{number}){_CLOSING}"
    if "{_}" in parts and not re.search(r"[^\W\d_]", "".join(parts[::2])):  # a table's row
        return rf"^\s*{before}\s*{value}{after}"
    if not before:
        return rf"(?<![\w.+-]){value}{after}" if after else rf"^\s*{value}\s*$"
    # `loss=` must not be found inside `val_loss=` or `val/loss=`.
    boundary = r"(?<![\w/])" if re.match(r"\w", parts[0]) else ""
    padding = "" if before.endswith(r"\s+") else r"\s*"
    return f"{boundary}{before}{padding}{value}{after}"


def _piece(parts: list[str], index: int) -> str:
    part = parts[index]
    if part == "{_}":
        return rf"\s*[^\s{re.escape(parts[index + 1][:1].strip())}]+"
    if index % 2:
        return re.escape(part[0])
    return r"\s+".join(map(re.escape, re.split(r"\s+", part)))
