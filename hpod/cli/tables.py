"""Aligned columns that fit the terminal."""

from __future__ import annotations

import itertools
import shutil
import sys
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from hpod.local.wording import brief, brief_numbers

_WIDEST_CELL = 40
_GAP = "  "


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _cut(text: str, width: int) -> str:
    if _width(text) <= width:
        return text
    text = text[:width]
    while text and _width(text) > width - 3:
        text = text[:-1]
    return f"{text}..."


def table_lines(rows: Sequence[Mapping[str, Any]], columns: Sequence[str], fit: bool = True) -> list[str]:
    return column_lines([(name, [row.get(name) for row in rows]) for name in columns], fit)


def column_lines(columns: Sequence[tuple[str, Sequence[Any]]], fit: bool = True) -> list[str]:
    """On a terminal, and if `fit`, long cells are cut and the last columns make way."""
    room = shutil.get_terminal_size().columns if fit and sys.stdout.isatty() else None
    laid_out: list[list[str]] = []
    hidden: list[str] = []
    used = 0
    for name, values in columns:
        if not hidden:
            cells = _aligned(brief(name), values, None if room is None else _WIDEST_CELL)
        if hidden or (room is not None and laid_out and used + _width(cells[0]) > room):
            hidden.append(brief(name))
        else:
            used += _width(cells[0]) + len(_GAP)
            laid_out.append(cells)
    lines = list(map(str.rstrip, map(_GAP.join, zip(*laid_out, strict=True))))
    return lines + ([_cut(f"No room for: {', '.join(hidden)}", room or 0)] if hidden else [])


def _aligned(heading: str, values: Sequence[Any], widest: int | None) -> list[str]:
    """The heading and the cells, all of one width. There may be 100,000."""
    kinds = set(map(type, values)) - {type(None)}
    is_numeric = kinds <= {int, float}
    if kinds in ({str}, {bool}, {int}) and len(distinct := list(set(values))) <= len(values) // 2:
        heading, *once = _aligned(heading, distinct, widest)
        return [heading, *map(dict(zip(distinct, once, strict=True)).__getitem__, values)]
    cells = brief_numbers(values) if is_numeric else list(map(brief, values))
    is_ascii = heading.isascii() and (is_numeric or "".join(cells).isascii())
    measure = len if is_ascii else _width
    width = max(map(measure, cells), default=0)
    if widest is not None and width > widest:
        cells = [_cut(each, widest) for each in cells]
        width = max(map(measure, cells))
    cells.insert(0, heading)
    width = max(width, measure(heading))
    lengths = itertools.repeat(width) if is_ascii else (width + len(each) - _width(each) for each in cells)
    return list(map(str.rjust if is_numeric else str.ljust, cells, lengths))
