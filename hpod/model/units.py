"""Durations and sizes, as people write and read them."""

from __future__ import annotations

import re

from hpod.model.errors import InputError

_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_BYTES = {"b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12}
_BYTES |= {
    prefix + suffix: 1024**power for power, prefix in enumerate("kmgt", 1) for suffix in ("", "i", "ib")
}
_AMOUNT = re.compile(r"\s*(\d{1,18}\.?\d*|\.\d+)\s*([a-z]*)\s*")


def parse_duration(value: object) -> float:
    """Seconds, from `90`, `90s`, `5m` or `2h`."""
    match = _AMOUNT.fullmatch(str(value).lower())
    if not match or match[2] not in _SECONDS:
        raise InputError(f"{value!r} is not a duration. Write it like 90s, 5m or 2h.")
    return float(match[1]) * _SECONDS[match[2]]


def parse_size(value: object) -> int:
    """Bytes, from `6GiB` or `500MB`. A bare number is refused, since `6` is rarely meant as bytes."""
    match = _AMOUNT.fullmatch(str(value).lower())
    if not match or match[2] not in _BYTES:
        raise InputError(f"{value!r} is not a size. Write it with a unit, like 6GiB or 500MiB.")
    return int(float(match[1]) * _BYTES[match[2]])


def format_duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.3g}s" if seconds < 10 else f"{seconds:.0f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m {rest:02d}s" if minutes < 60 else f"{minutes // 60}h {minutes % 60:02d}m"


def format_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024 or unit == "GiB":
            break
        size /= 1024
    return f"{size:.1f}".removesuffix(".0") + f" {unit}"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
