"""The shortest pattern for `metrics` that picks out certain numbers from a script's output, and no others."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hpod.model.errors import InputError
from hpod.runtime.line_reader import LineReader
from hpod.spec.patterns import Pattern

#: Not the digits of a name, such as `f1`, `top-5` or `Acc@1`.
NUMBER = re.compile(
    r"(?<![\w.@^])(?<![A-Za-z]-)[-+]?"
    r"(?:(?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)|\d+)(?:\.\d*)?(?:[eE][-+]?\d+)?|\.\d+|(?i:nan|inf)\b)"
)
_NAME = "metric"
_MOST_WORDS = 30


class Printed(NamedTuple):
    text: str  # as a terminal shows it
    stream: int


class Place(NamedTuple):
    line: int
    label_start: int  # a pattern holds the text from here at least
    start: int  # of the number, with what is wrapped round it
    end: int
    value: float


def find_pattern(places: Sequence[Place], lines: Sequence[Printed]) -> tuple[str, dict[int, float]] | None:
    """The pattern, with the values by line that a trial would make steps of."""
    wanted = {each.line: each.value for each in places}
    with_echoes = None
    for text in dict.fromkeys(_candidates(places[0], lines[places[0].line].text)):
        pattern = Pattern(_NAME, text)
        matching = [index for index, each in enumerate(lines) if pattern.matches(each.text)]
        values = _read(text, matching, lines) if wanted.keys() <= set(matching) else None
        # The values are compared as text, since NaN is not equal to itself.
        if values and all(repr(wanted.get(line)) == repr(value) for line, value in values.items()):
            if len(matching) == len(wanted):
                return text, values
            with_echoes = with_echoes or (text, values)
    return with_echoes


def _candidates(place: Place, line: str) -> Iterator[str]:
    earlier = [each.start() for each in re.finditer(r"\S+", line[: place.label_start])]
    starts = [place.label_start, *reversed(earlier[-_MOST_WORDS:])]
    rest = line[place.end :]
    next_word = re.match(r"[^\w)\]'\"]*[^\W\d]+", rest)
    is_row = not re.search(r"[^\W\d_]{2}", NUMBER.sub("", line))
    for after in ("", next_word[0] if next_word else "", rest if is_row else ""):
        for start in starts:
            text = f"{_general(line[start : place.start])}{{float}}{_general(after)}"
            # Numbers are padded to a width, so the space before one comes and goes.
            yield re.sub(r"(?<=[\[(/=]) (?=\{(_|float)\})", "", " ".join(text.split()))


def _general(text: str) -> str:
    escaped = text.replace("{", "{{").replace("}", "}}")
    return NUMBER.sub("{_}", escaped)


def _read(pattern: str, matching: list[int], lines: Sequence[Printed]) -> dict[int, float] | None:
    """None if a trial would warn of the pattern."""
    warnings: list[str] = []
    reader = LineReader({_NAME: pattern}, _NAME, warnings.append)
    try:
        readings = {index: reader.read(lines[index].text, lines[index].stream, False) for index in matching}
    except InputError:
        return None
    return None if warnings else {index: each.metrics[_NAME] for index, each in readings.items() if each}
