"""What a running trial may ask for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Range:
    """One of `choices`, or else a number from `low` to `high`, which is whole if they are."""

    low: int | float = 0
    high: int | float = 0
    log: bool = False
    step: int | float | None = None
    choices: list[Any] | None = None
