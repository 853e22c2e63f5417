"""A report's line in result.json and its row in progress.csv.

A trial may report millions of values, so nothing here takes a Python step for each number. The reports of a
trial mostly have the same names, and a template is made once for each set of them.
"""

from __future__ import annotations

import functools
import itertools
import json
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec

from hpod.results import layout
from hpod.results.formats import cell
from hpod.results.source import Report

_TEMPLATES = 256
_NEEDS_QUOTES = re.compile(r'[",\r\n]')


class Texts:
    """Named values, spelled as `json` and `csv` would."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.names = tuple(values)
        self.types = tuple(map(type, values.values()))
        self.values = list(values.values())
        others = _not_numbers(self.types)
        numbers = self.values.copy()
        for index in others:
            numbers[index] = 0
        spelled = msgspec.json.encode(numbers).decode()
        self.json = spelled[1:-1].split(",") if numbers else []
        # msgspec finds the same digits as `repr` many times faster, but has its own way with exponents.
        if "e" in spelled or "0.0000" in spelled:
            self.json = [_as_python(each) if "e" in each or "0.0000" in each else each for each in self.json]
        if "null" in spelled:  # NaN or infinite
            others += tuple(index for index, each in enumerate(self.json) if each == "null")
        self.csv = self.json.copy()
        for index in others:
            value = self.values[index]
            spell = _spelled_word if type(value) in (str, bool) and len(str(value)) < 200 else _spelled
            self.json[index], self.csv[index] = spell(value)


@functools.lru_cache(_TEMPLATES)
def _not_numbers(types: tuple[type, ...]) -> tuple[int, ...]:
    return tuple(index for index, each in enumerate(types) if each not in (float, int))


def _as_python(number: str) -> str:
    if "e-" in number and number[-2] == "-":
        return f"{number[:-1]}0{number[-1]}"
    return number if "e-" in number else repr(float(number))


def _spelled(value: Any) -> tuple[str, str]:
    return json.dumps(value), _csv_field(value)


_spelled_word = functools.lru_cache(_TEMPLATES)(_spelled)  # such as the host, which each report repeats


def _csv_field(value: Any) -> str:
    text = "" if value is None else str(cell(value))
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def csv_header(columns: Iterable[str]) -> str:
    return ",".join(map(_csv_field, columns)) + "\r\n"


def csv_row(columns: tuple[str, ...], metrics: Texts, automatic: Texts) -> str:
    """A metric hides a filled-in value of the same name."""
    pick = _csv_picker(columns, metrics.names, automatic.names)
    return ",".join(pick([*automatic.csv, *metrics.csv, ""])) + "\r\n"


@functools.lru_cache(_TEMPLATES)
def _csv_picker(
    columns: tuple[str, ...], metrics: tuple[str, ...], automatic: tuple[str, ...]
) -> Callable[[Sequence[str]], tuple[str, ...]]:
    places = {name: index for index, name in enumerate((*automatic, *metrics))}
    return operator.itemgetter(*(places.get(name, -1) for name in columns))


def result_line(report: Report, metrics: Texts, automatic: Texts, config: str) -> str:
    """`config` is JSON."""
    pieces, pick = _json_template(metrics.names, automatic.names)
    own = Texts({name: getattr(report, name) for name in layout.OWN_KEYS})
    line = list(pieces)
    line[1::2] = pick([*metrics.json, *automatic.json, *own.json, config])
    return "".join(line)


@functools.lru_cache(_TEMPLATES)
def _json_template(
    metrics: tuple[str, ...], automatic: tuple[str, ...]
) -> tuple[tuple[str, ...], Callable[[Sequence[str]], tuple[str, ...]]]:
    """A line with every second piece left open, and what picks the texts for those."""
    places = itertools.count()

    def placed(names: Iterable[str]) -> dict[str, int]:
        return {name: next(places) for name in names}

    pieces = [""]
    picked = []

    def add(mapping: dict[str, Any]) -> None:
        pieces[-1] += "{"
        for index, (name, inner) in enumerate(mapping.items()):
            pieces[-1] += f"{', ' if index else ''}{json.dumps(name)}: "
            if isinstance(inner, dict):
                add(inner)
            else:
                picked.append(inner)
                pieces.extend(["", ""])
        pieces[-1] += "}"

    add(layout.result_entry(placed(metrics), placed(automatic), placed(layout.OWN_KEYS), next(places)))
    pieces[-1] += "\n"
    return tuple(pieces), operator.itemgetter(*picked)
