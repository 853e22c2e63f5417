"""The time that an attempt may spend on saving."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass
class Cost:
    """Of one kind of work: a guess, and then what it took the last time."""

    wall_s: float = 0.0
    cpu_s: float = 0.0


class Allowance:
    """A `share` of the time so far, or `least_s` of CPU time if that is more.

    The latter keeps the best state of a short trial exact, even on a machine that is overloaded.
    """

    def __init__(self, share: float, least_s: float) -> None:
        self._share = share
        self._least_s = least_s
        self._began = time.monotonic()
        self._wall_s = 0.0
        self._cpu_s = 0.0

    def covers(self, *costs: Cost, part: float = 1.0) -> bool:
        """Work that may use only a `part` leaves the rest to what matters more."""
        if self._cpu_s + sum(each.cpu_s for each in costs) <= part * self._least_s:
            return True
        elapsed_s = time.monotonic() - self._began
        return self._wall_s + sum(each.wall_s for each in costs) <= part * self._share * elapsed_s

    @contextlib.contextmanager
    def spending(self, cost: Cost) -> Iterator[None]:
        """Charges the work, and notes in `cost` what it took."""
        began = time.monotonic()
        cpu_began = time.thread_time()
        yield
        cost.wall_s = time.monotonic() - began
        cost.cpu_s = time.thread_time() - cpu_began
        self._wall_s += cost.wall_s
        self._cpu_s += cost.cpu_s


class Allowances:
    """Together they stay under 5% of an attempt's time."""

    def __init__(self) -> None:
        self.copying = Allowance(0.04, least_s=0.25)
        #: For hard links, which a large copy must not starve.
        self.linking = Allowance(0.008, least_s=0.05)
