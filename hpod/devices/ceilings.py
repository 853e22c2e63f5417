"""How many trials fit on a shared device, whatever their speed, judged by what its trials have taken."""

from __future__ import annotations

import collections
import statistics
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from hpod.devices import memory
from hpod.devices.host import TreeUse
from hpod.devices.layout import SHARERS_PER_DEVICE
from hpod.devices.machine import Device, Use

_RECENT = 16  # trials that have ended
_FREEING_S = 2.0  # a reading may still hold the memory of a trial that has ended
_CALM_TRIALS = 20  # must end before one more is tried, where trials have run out of memory


@dataclass
class _Footprint:
    gpu_bytes: float = 0  # the most that the device's trials held on average while it ran
    host_bytes: int = 0  # at its peak
    host_bytes_now: int = 0
    # CPU time counts from the first reading, because a reused process has had other trials before.
    first_reading: tuple[float, TreeUse] | None = None
    cpu_seconds: float = 0
    watched_s: float = 0


class Ceilings:
    """It has no I/O and no clock. A ceiling of None means that nothing is known yet."""

    def __init__(self, device: Device) -> None:
        self.after_running_out: int | None = None  # of memory
        self._device = device
        self._running: dict[Hashable, _Footprint] = {}
        self._ended: collections.deque[_Footprint] = collections.deque(maxlen=_RECENT)
        self._crowd = (0, 0.0)  # so many ran a moment ago, and count until then
        self._reserved_bytes = 0.0
        self._calm = 0

    def start(self, trial: Hashable) -> None:
        self._running[trial] = _Footprint()

    def end(self, trial: Hashable, now: float, out_of_memory: bool) -> None:
        running = len(self._running)
        if running >= self._crowd[0] or now > self._crowd[1]:
            self._crowd = (running, now + _FREEING_S)
        self._ended.append(self._running.pop(trial))
        self._calm = 0 if out_of_memory else self._calm + 1
        if out_of_memory and running > 1:
            self.after_running_out = running - 1
        elif self.after_running_out and self._calm % _CALM_TRIALS == _CALM_TRIALS - 1:
            self.after_running_out += 1

    def forget(self) -> None:
        """Other kinds of trial follow."""
        self._ended.clear()
        self._reserved_bytes = 0
        self.after_running_out = None

    def note_host_use(self, trial: Hashable, use: TreeUse, now: float) -> None:
        footprint = self._running[trial]
        footprint.host_bytes = max(footprint.host_bytes, use.memory_bytes)
        footprint.host_bytes_now = use.memory_bytes
        footprint.first_reading = footprint.first_reading or (now, use)
        since, first = footprint.first_reading
        footprint.cpu_seconds = max(0, use.cpu_seconds - first.cpu_seconds)
        footprint.watched_s = now - since

    def by_gpu_memory(self, claims: Sequence[memory.Claim], use: Use | None, now: float) -> int | None:
        """`claims` are those of its running trials. Only torch tells its peak, so the driver is asked too."""
        foreign_bytes = memory.tally(claims, use).foreign_bytes
        reserved = [claim.reserved_bytes for claim in claims]
        if reserved:
            self._reserved_bytes = statistics.fmean(each or 0 for each in reserved)
        if use and None in reserved:
            crowd = max(len(self._running), self._crowd[0] if now <= self._crowd[1] else 0)
            for footprint in self._running.values():
                footprint.gpu_bytes = max(
                    footprint.gpu_bytes, (use.memory_used_bytes - foreign_bytes) / crowd
                )
        seen_bytes = max((each.gpu_bytes for each in self._footprints()), default=0)
        each_bytes = max(self._reserved_bytes, seen_bytes * memory.LEARNED_MARGIN)
        if not each_bytes or self._device.memory_bytes is None:
            return None
        return max(1, int((self._device.memory_bytes - foreign_bytes) / each_bytes))

    def by_host_memory(self, free_bytes: float) -> int | None:
        """`free_bytes` and `cores`, below, are this device's share of the machine's."""
        peaks = [each.host_bytes for each in self._footprints() if each.host_bytes]
        if not peaks:
            return None
        held_bytes = sum(each.host_bytes_now for each in self._running.values())
        return max(1, int((free_bytes + held_bytes) / (max(peaks) * memory.LEARNED_MARGIN)))

    def by_cores(self, cores: float) -> int | None:
        """Beyond this, a device's gain would be the loss of the others, which its own steps do not show."""
        cpu_seconds = sum(each.cpu_seconds for each in self._footprints())
        if not cpu_seconds:
            return None
        watched_s = sum(each.watched_s for each in self._footprints())
        return max(SHARERS_PER_DEVICE, round(cores * watched_s / cpu_seconds))

    def _footprints(self) -> list[_Footprint]:
        return [*self._running.values(), *self._ended]
