"""Checks on the options of built-in searchers and schedulers."""

from __future__ import annotations

import math

from hpod.spec.places import SettingError
from hpod.spec.values import brief, is_number


def whole(key: str, value: int, least: int) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or value < least:
        raise SettingError(key, f"must be a whole number of at least {least}, got {brief(value)}.")
    return value


def number(key: str, value: float, least: float, most: float = math.inf) -> float:
    if not is_number(value) or not least <= value <= most or math.isinf(value):
        bounds = f"of at least {least:g}" if math.isinf(most) else f"from {least:g} to {most:g}"
        raise SettingError(key, f"must be a number {bounds}, got {brief(value)}.")
    return value
