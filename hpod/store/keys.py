"""Document ids. They start with the experiment's random id and sort by number, so a prefix is a range."""

from __future__ import annotations


def key(*parts: str | int) -> str:
    return ":".join(f"{part:010d}" if isinstance(part, int) else part for part in parts)


def under(*parts: str | int) -> dict[str, dict[str, str]]:
    """The filter for every id that goes on from these parts."""
    prefix = key(*parts)
    return {"_id": {"$gt": prefix + ":", "$lt": prefix + ";"}}
