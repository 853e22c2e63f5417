"""Pieces of sentences."""

from __future__ import annotations

from collections.abc import Sequence

_MOST_LISTED = 5


def listed(words: Sequence[str]) -> str:
    """Such as `a, b and c`."""
    if len(words) > _MOST_LISTED:
        words = [*words[: _MOST_LISTED - 1], f"{len(words) - _MOST_LISTED + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
