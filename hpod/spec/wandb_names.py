"""A sweep's parameters whose names mean something else in an experiment file, and get an underscore."""

from __future__ import annotations

from hpod.spec.command import PATHS

_PLACEHOLDERS = ("args", "overrides", *PATHS)
_RESERVED = ("prior", "when")


def rename(name: str) -> str:
    if name in _PLACEHOLDERS:
        return f"{name}_"
    return ".".join(f"{part}_" if part in _RESERVED else part for part in name.split("."))


def sweep_name(part: str) -> str:
    """Undo `rename`, for one part of a dotted name."""
    before = part.removesuffix("_")
    return before if before in (*_PLACEHOLDERS, *_RESERVED) else part
