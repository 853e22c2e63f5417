"""The types that a choice or a constant may have beyond JSON's, and how JSON shows them."""

from __future__ import annotations

import datetime
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

SCALARS = frozenset({float, int, str, bool, type(None)})


@dataclass(frozen=True)
class Kind:
    """Its name is stored, in priors and in messages. Building one runs none of the user's code."""

    name: str
    parts: Callable[[Any], Any]
    build: Callable[[Any], Any]  # undoes `parts`
    shown: Callable[[Any], Any]  # the nearest that JSON has


KINDS: dict[type, Kind] = {
    tuple: Kind("tuple", list, tuple, list),
    range: Kind("range", lambda each: [each.start, each.stop, each.step], lambda parts: range(*parts), list),
    type(Path()): Kind("Path", str, Path, str),
    PurePosixPath: Kind("PurePosixPath", str, PurePosixPath, str),
    datetime.timedelta: Kind(
        "timedelta",
        lambda each: [each.days, each.seconds, each.microseconds],
        lambda parts: datetime.timedelta(*parts),
        datetime.timedelta.total_seconds,
    ),
}
KINDS_BY_NAME = {each.name: each for each in KINDS.values()}


def as_json(value: Any) -> Any:
    """What comes back from JSON: lists for tuples, text for paths and for keys."""
    if kind := KINDS.get(type(value)):
        value = kind.shown(value)
    if isinstance(value, list):
        return [as_json(each) for each in value]
    if isinstance(value, dict):
        return {_as_key(key): as_json(each) for key, each in value.items()}
    return value


def _as_key(key: Any) -> str:
    shown = as_json(key)
    return shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False, default=str)


def is_json(value: Any) -> bool:
    """Whether JSON gives it back as it is."""
    if isinstance(value, list):
        return all(map(is_json, value))
    if isinstance(value, Mapping):
        return all(type(key) is str and is_json(each) for key, each in value.items())
    return type(value) in SCALARS
