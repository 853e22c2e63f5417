"""What one experiment's attempts take of this machine."""

from __future__ import annotations

import time
from dataclasses import dataclass, field

from hpod.devices.placement import Placement


@dataclass
class Workload:
    used: float = 0.0  # by `weight`, times seconds
    open_attempts: int = 0  # started, and not yet acknowledged as ended
    attempt_s: float | None = None  # a moving average
    # When attempts gave up the workers that no other has taken in their place.
    _vacated: list[float] = field(default_factory=list)

    @property
    def freed(self) -> float:
        return self._vacated[-1] if self._vacated else -float("inf")

    def note_start(self) -> None:
        self.open_attempts += 1
        del self._vacated[-1:]

    def note_freed(self, placement: Placement, began: float) -> None:
        self._vacated.append(time.monotonic())
        took_s = self.freed - began
        self.used += weight(placement) * took_s
        # One long trial is enough to stop claiming ahead.
        self.attempt_s = max(took_s, (took_s + (self.attempt_s or took_s)) / 2)


def weight(placement: Placement) -> float:
    """How much of the machine a trial takes, for sharing it fairly."""
    return placement.share * len(placement.devices) or placement.cores or 1.0
