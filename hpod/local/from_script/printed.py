"""Finding the metrics in what a script has printed."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from hpod.local.from_script import metric_names
from hpod.local.from_script.metric_names import Meaning, Split
from hpod.local.from_script.options import snake_case
from hpod.local.from_script.patterns import NUMBER, Place, Printed, find_pattern
from hpod.local.from_script.series import Series

_MOST_SERIES = 12
_WRAPPER = re.compile(r"""(?:[A-Za-z_][\w.]*\(\s*)?\[*['"]?$""")  # as in tensor(0.5) and ['0.5']
_SEPARATOR = re.compile(r"[|,;\t]| - |\.\s")
_NOT_A_VALUE = re.compile(r"%\||:\d|\s?(m?s|sec|it|[KMG]i?B)\b")
_ASSIGNS = re.compile(r"([:=]|\bis)\s*$")
_CONNECTS = re.compile(r"\s(on|of|at|after|for|over|in)\s")
_EPOCH = re.compile(r"(?<![a-z_/])epoch\W{0,4}(\d+)(?:\s*(?:/|of)\s*(\d+))?", re.IGNORECASE)
_POSITION = re.compile(r"(?:\[|\b(?:batch|iter\w*|step)\W*)\s*(\d+)", re.IGNORECASE)
_PART = re.compile(r"\b(fold|class)\b(?!.*\b(mean|average)\b)|%\||it/s|s/it", re.IGNORECASE)
_CELLS = re.compile(r"[^\s|,│]+")


@dataclass(frozen=True)
class _Sighting:
    label: str
    meaning: Meaning
    split: Split | None
    place: Place
    is_whole: bool


def printed_series(lines: Sequence[Printed], option_names: Collection[str]) -> list[Series]:
    """Those that a pattern can pick out, the best objective first. `option_names` are not metrics."""
    groups: dict[object, list[_Sighting]] = {}
    for sighting in itertools.chain(_labelled(lines), _tabulated(lines)):
        before = lines[sighting.place.line].text[: sighting.place.start]
        kind_of_line = tuple(re.findall(r"[^\W\d_]{3,}", NUMBER.sub("", before)))
        groups.setdefault((kind_of_line, sighting.label), []).append(sighting)
    epochs, last_epoch = _epochs(lines)
    # Of two that are alike, the later is more often of the held-out data.
    found = [
        (_series(each, lines), each) for each in reversed(groups.values()) if _is_metric(each, option_names)
    ]
    usable: dict[str, Series] = {}
    for series, sightings in sorted(found, key=lambda each: each[0].rank)[:_MOST_SERIES]:
        if series.name not in usable and (match := find_pattern([each.place for each in sightings], lines)):
            series.pattern, values = match
            series.values = list(values.values())
            series.epochs = [epochs[line] for line in values if line in epochs]
            series.last_epoch = last_epoch
            usable[series.name] = series
    return list(usable.values())


def _labelled(lines: Sequence[Printed]) -> Iterator[_Sighting]:
    for index, (text, _) in enumerate(lines):
        label_start = 0
        for number in NUMBER.finditer(text):
            wrapper = _WRAPPER.search(text, label_start, number.start())
            start = wrapper.start() if wrapper else number.start()
            label_start = max(
                [label_start, *(each.end() for each in _SEPARATOR.finditer(text[:start].rstrip()))]
            )
            label = text[label_start:start]
            meaning = metric_names.meaning(label)
            if meaning and not (meaning.ends_name or _ASSIGNS.search(label)) and _CONNECTS.search(label):
                continue  # the number is part of the label, as in `accuracy on 10000 test images: 0.9`
            is_named = meaning and (meaning.ends_name or _CONNECTS.search(label))
            if meaning and is_named and not _NOT_A_VALUE.match(text, number.end()):
                split, split_start = _split_before(text[:label_start])
                first = label_start + _first_word(label) if meaning.split or not split else split_start
                place = Place(index, first, start, number.end(), float(number[0].replace(",", "")))
                is_whole = number[0].isdigit() and not re.match(r"\s?[%/]", text[number.end() :])
                yield _Sighting(
                    NUMBER.sub("", label).strip(), meaning, meaning.split or split, place, is_whole
                )
            label_start = number.end()


def _split_before(text: str) -> tuple[Split | None, int]:
    """A word that stands alone holds for the rest of its line, as in `Test: loss 0.3, accuracy 0.9`."""
    for word in reversed(list(re.finditer(r"(?<![\w/.])[A-Za-z]+(?![\w/]|\.\w)", text))):
        if split := metric_names.split_of(word[0].lower()):
            return split, word.start()
    return None, 0


def _first_word(label: str) -> int:
    """Where the first word that says something about the metric starts, with the quote before it."""
    for token in re.finditer(r"""['"]?\w[\w/@.^-]*""", label):
        if any(
            metric_names.split_of(each) or metric_names.kind_of(each) for each in metric_names.words(token[0])
        ):
            return token.start()
    return len(label) - len(label.lstrip())


def _tabulated(lines: Sequence[Printed]) -> Iterator[_Sighting]:
    """Rows of numbers under a header."""
    header: list[str] = []
    for index, (text, _) in enumerate(lines):
        cells = list(_CELLS.finditer(text))
        if len(cells) > 1 and not NUMBER.search(text) and metric_names.meaning(text.replace("time", "")):
            header = [each[0] for each in cells]
        elif len(cells) == len(header) and all(NUMBER.match(each[0]) for each in cells):
            for name, cell in zip(header, cells, strict=True):
                if (meaning := metric_names.meaning(name)) and NUMBER.fullmatch(cell[0]):
                    place = Place(index, 0, cell.start(), cell.end(), float(cell[0]))
                    yield _Sighting(name, meaning, meaning.split, place, cell[0].isdigit())


def _is_metric(sightings: list[_Sighting], option_names: Collection[str]) -> bool:
    """Not so for a setting that is shown at the start, or for a message such as `error 404`."""
    first = sightings[0]
    is_constant = len({each.place.value for each in sightings}) == 1
    is_setting = any(f"_{snake_case(first.label)}".endswith(f"_{each}") for each in option_names)
    is_bare = all(each.is_whole for each in sightings) and not first.split
    return not (is_constant and (is_setting or is_bare))


def _series(sightings: list[_Sighting], lines: Sequence[Printed]) -> Series:
    first = sightings[0]
    line = lines[first.place.line].text
    befores = [lines[each.place.line].text[: each.place.start] for each in sightings]
    positions = [[int(each) for each in _POSITION.findall(before)] for before in befores]
    starts_over = any(
        later < earlier
        for one, following in itertools.pairwise(positions)
        for earlier, later in zip(one, following, strict=False)
    )
    values = [each.place.value for each in sightings]
    is_partial = starts_over or _PART.search(befores[0]) is not None
    return Series(_name(first), first.meaning, first.split, values, is_partial, line=line.strip())


def _name(sighting: _Sighting) -> str:
    """As it is printed, if that is one word which says it all."""
    meaning = sighting.meaning
    for token in re.findall(r"[A-Za-z][\w/.-]*\w", sighting.label):
        own = metric_names.meaning(token)
        if own and own.word == meaning.word and own.split is sighting.split:
            return f"best_{token}" if meaning.is_record and not own.is_record else str(token)
    parts = [
        "best" if meaning.is_record else "",
        sighting.split.value if sighting.split else "",
        meaning.word,
    ]
    return "_".join(filter(None, parts))


def _epochs(lines: Sequence[Printed]) -> tuple[dict[int, int], int | None]:
    """The epoch that was printed last, by line, and the number of epochs if that was printed too."""
    by_line = {}
    match = None
    total = None
    for index, (text, _) in enumerate(lines):
        if match := _EPOCH.search(text) or match:
            by_line[index] = int(match[1])
            total = int(match[2]) if match[2] else total
    return by_line, total
