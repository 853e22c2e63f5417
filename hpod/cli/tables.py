"""Aligned columns that fit the terminal."""

from __future__ import annotations

import shutil
import sys
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from hpod.local.wording import brief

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
    """On a terminal, and if `fit`, long cells are cut and the last columns make way."""
    room = shutil.get_terminal_size().columns if fit and sys.stdout.isatty() else None
    laid_out: list[list[str]] = []
    hidden: list[str] = []
    used = 0
    for name in columns:
        values = [row.get(name) for row in rows]
        cells = [brief(name), *map(brief, values)]
        if room is not None:
            cells[1:] = [_cut(each, _WIDEST_CELL) for each in cells[1:]]
        width = max(map(_width, cells))
        if room is not None and laid_out and (hidden or used + width > room):
            hidden.append(brief(name))
            continue
        used += width + len(_GAP)
        numeric = all(each is None or type(each) in (int, float) for each in values)
        gaps = (" " * (width - _width(each)) for each in cells)
        laid_out.append(
            [gap + each if numeric else each + gap for each, gap in zip(cells, gaps, strict=True)]
        )
    lines = [_GAP.join(cells).rstrip() for cells in zip(*laid_out, strict=True)]
    return lines + ([_cut(f"No room for: {', '.join(hidden)}", room or 0)] if hidden else [])
