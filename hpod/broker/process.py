"""A process known by its id and its start, so that a later one with the same id is never mistaken for it."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Process:
    pid: int
    started: str | None  # None: it had ended when it was first looked at

    @classmethod
    def of(cls, pid: int) -> Process:
        return cls(pid, _start_of(pid))

    def is_alive(self) -> bool:
        return self.started is not None and _start_of(self.pid) == self.started

    def send(self, number: int) -> None:
        if self.is_alive():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)


def end(processes: Iterable[Process], grace_s: float) -> None:
    """Ask them to end, frozen ones too, and kill those that have not after `grace_s`."""
    left = list(processes)
    for numbers, wait_s in (((signal.SIGTERM, signal.SIGCONT), grace_s), ((signal.SIGKILL,), 10)):
        for process in left:
            for number in numbers:
                process.send(number)
        deadline = time.monotonic() + wait_s
        while (left := [each for each in left if each.is_alive()]) and time.monotonic() < deadline:
            time.sleep(0.01)


def _start_of(pid: int) -> str | None:
    if sys.platform == "linux":
        # Ticks since boot, because psutil's start time moves when the clock is set.
        try:
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
            boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        except OSError:
            return None
        # The first thread is a zombie while the others still hold the files and their locks.
        ended = not fields or (fields[0] in "ZX" and int(fields[17]) <= 1)
        return None if ended else f"{boot}/{fields[19]}"
    else:
        import psutil

        try:
            process = psutil.Process(pid)
            return None if process.status() == psutil.STATUS_ZOMBIE else repr(process.create_time())
        except psutil.Error:
            return None
