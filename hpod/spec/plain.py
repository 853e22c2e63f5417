"""Turns what a Python caller passes into the data that a file would hold."""

from __future__ import annotations

import datetime
import enum
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hpod.model.errors import HpodWarning
from hpod.spec.choices import storable
from hpod.spec.distributions import as_prior
from hpod.spec.expressions import Expression
from hpod.spec.limits import MAX_NESTING, MAX_VALUES
from hpod.spec.places import SettingError, at_key
from hpod.spec.priors import Prior
from hpod.spec.space import Space

_Convert = Callable[[Any, str, int], Any]


def plain(value: Any, key: str = "") -> Any:
    """Settings become plain data. The choices and constants among them stay what they are."""
    return _Converter().setting(value, key, 0)


class _Converter:
    def __init__(self) -> None:
        self._remaining = MAX_VALUES

    def setting(self, value: Any, key: str, depth: int) -> Any:
        self._count(1, key, depth)
        section = key.partition(".")[0].partition("[")[0]
        if section == "space":
            with at_key(key):
                value = as_prior(value)
        value = _simplify(value)
        if isinstance(value, Mapping):
            member = self._given if section in ("config", "initial") else self.setting
            return {
                _scalar(_simplify(name), key): member(each, f"{key}.{name}".removeprefix("."), depth + 1)
                for name, each in value.items()
            }
        if isinstance(value, Sequence) and not isinstance(value, (str, bytes, bytearray)):
            return self._items(value, key, depth, self._given if section == "space" else self.setting)
        return _scalar(value, key)

    def _given(self, value: Any, key: str, depth: int) -> Any:
        value = storable(_as_constant(value, key) if key.startswith("config.") else value, key)
        self._count(len(value[: MAX_VALUES + 1]) if isinstance(value, range) else 1, key, depth)
        if isinstance(value, Mapping):
            return {
                self._given(name, key, depth + 1): self._given(each, f"{key}.{name}", depth + 1)
                for name, each in value.items()
            }
        if isinstance(value, tuple):
            return tuple(self._items(value, key, depth, self._given))
        return self._items(value, key, depth, self._given) if isinstance(value, list) else value

    def _items(self, items: Sequence[Any], key: str, depth: int, convert: _Convert) -> list[Any]:
        return [convert(each, f"{key}[{index}]", depth + 1) for index, each in enumerate(items)]

    def _count(self, values: int, key: str, depth: int) -> None:
        self._remaining -= values
        if self._remaining < 0:
            raise SettingError(
                key.partition("[")[0],
                f"the settings hold more than {MAX_VALUES} values. "
                "For a range use uniform(a, b, discrete=True).",
            )
        if depth > MAX_NESTING:
            raise SettingError(key, f"values may nest {MAX_NESTING} deep. Flatten them.")


def _as_constant(value: Any, key: str) -> Any:
    """Programs rely on getting these as plain data, and no result is ranked by a constant."""
    if isinstance(value, enum.Enum) and value != value.value:
        converted = value.value
    elif hasattr(type(value), "tolist") and getattr(value, "ndim", 1) != 0:
        converted = value.tolist()
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        converted = list(value)
    else:
        return value
    name = type(value).__name__
    warnings.warn(
        f"{key}: trials get a plain {type(converted).__name__}, not the {name}. Give that, and make the "
        f"{name} in the training code.",
        HpodWarning,
        stacklevel=2,
    )
    return converted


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
