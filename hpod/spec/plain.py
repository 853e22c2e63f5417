"""Turns what a Python caller passes into the plain data that a file would hold."""

from __future__ import annotations

import datetime
import enum
import os
from collections.abc import Mapping, Sequence
from typing import Any

from hpod.spec.expressions import Expression
from hpod.spec.limits import MAX_NESTING, MAX_VALUES
from hpod.spec.places import SettingError
from hpod.spec.priors import Prior
from hpod.spec.space import Space


def plain(value: Any, key: str = "") -> Any:
    remaining = MAX_VALUES

    def convert(value: Any, key: str, depth: int) -> Any:
        nonlocal remaining
        remaining -= 1
        if remaining < 0:
            raise SettingError(
                key.partition("[")[0],
                f"the settings hold more than {MAX_VALUES} values. "
                "For a range use uniform(a, b, discrete=True).",
            )
        if depth > MAX_NESTING:
            raise SettingError(key, f"values may nest {MAX_NESTING} deep. Flatten them.")
        value = _simplify(value)
        if isinstance(value, Mapping):
            return {
                _scalar(_simplify(name), key): convert(each, f"{key}.{name}".removeprefix("."), depth + 1)
                for name, each in value.items()
            }
        if isinstance(value, Sequence) and not isinstance(value, (str, bytes, bytearray)):
            return [convert(each, f"{key}[{index}]", depth + 1) for index, each in enumerate(value)]
        return _scalar(value, key)

    return convert(value, key, 0)


def _simplify(value: Any) -> Any:
    if isinstance(value, (Prior, Expression)):
        return value.text
    if isinstance(value, Space):
        return value.to_dict()
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    # NumPy's and torch's scalars and arrays, recognised without importing either.
    return value.tolist() if hasattr(type(value), "tolist") else value


def _scalar(value: Any, key: str) -> Any:
    if value is None:
        return None
    for kind in (bool, int, float, str):
        if isinstance(value, kind):
            return kind(value)
    raise SettingError(
        key,
        f"a {type(value).__name__} cannot be stored. Use numbers, text, lists and mappings, "
        "and build objects from them in the training code.",
    )
