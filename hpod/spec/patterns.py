"""The patterns under `metrics`, which find numbers in a program's output."""

from __future__ import annotations

import re
from collections.abc import Mapping

from hpod.model.errors import InputError
from hpod.spec.places import at_key
from hpod.spec.values import brief

_BRACES = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|\{")
_NUMBERS = {
    "float": r"([-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf(?:inity)?)\b))",
    "int": r"([-+]?\d+)",
}
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class MetricPatterns:
    """Each pattern is literal text around one `{float}` or `{int}`, looked for anywhere in a line."""

    def __init__(self, metrics: Mapping[str, str]) -> None:
        self._patterns = {}
        for name, pattern in metrics.items():
            with at_key(f"metrics.{name}"):
                self._patterns[name] = _compile(pattern)

    def match(self, line: str) -> dict[str, float]:
        shown = _COLOUR.sub("", line.rstrip("\r\n").rpartition("\r")[2])
        found = ((name, pattern.search(shown)) for name, pattern in self._patterns.items())
        return {name: float(match[1]) for name, match in found if match}


def _compile(pattern: str) -> re.Pattern[str]:
    pattern = pattern.strip()
    slots = [match for match in _BRACES.finditer(pattern) if match[1] in _NUMBERS]
    if len(slots) != 1:
        raise InputError(
            f"a pattern is literal text around one {{float}}, got {brief(pattern)}. Try 'val_loss={{float}}'."
        )
    before, after = (
        r"\s+".join(map(re.escape, re.split(r"\s+", text.replace("{{", "{").replace("}}", "}"))))
        for text in (pattern[: slots[0].start()], pattern[slots[0].end() :])
    )
    number = _NUMBERS[slots[0][1]]
    if not before:
        return re.compile(rf"(?<![\w.+-]){number}{after}" if after else rf"^\s*{number}\s*$")
    # `loss=` must not be found inside `val_loss=` or `val/loss=`.
    boundary = r"(?<![\w/])" if re.match(r"\w", pattern) else ""
    padding = "" if before.endswith(r"\s+") else r"\s*"
    return re.compile(f"{boundary}{before}{padding}{number}{after}")
