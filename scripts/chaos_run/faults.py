"""Kills and freezes, drawn at random."""

from __future__ import annotations

import contextlib
import random
import signal
import time
from collections import Counter

import psutil

from hpod.broker import control, records
from hpod.model.errors import HpodError
from scripts.chaos_run.arena import Arena
from scripts.chaos_run.checker import read_diary

#: With their weights.
KINDS = {
    "kill trial": 4,
    "freeze trial": 2,
    "kill supervisor": 2,
    "freeze supervisor": 2,
    "terminate supervisor": 1,
    "kill driver": 3,
    "freeze driver": 2,
    "kill service": 1,
    "freeze service": 1,
    "kill mongod": 1,
    "freeze mongod": 1,
}
_SIGNALS = {"kill": signal.SIGKILL, "terminate": signal.SIGTERM, "freeze": signal.SIGSTOP}


class Faults:
    def __init__(self, arena: Arena, seed: int, kinds: list[str]) -> None:
        self.dealt: Counter[str] = Counter()
        self._arena = arena
        self._random = random.Random(seed)
        self._kinds = kinds
        self._frozen: dict[psutil.Process, float] = {}
        self._killed_trials: set[tuple[str, int]] = set()

    def pause_s(self) -> float:
        return self._random.uniform(0, self._arena.lease_s / 2)

    def deal(self, experiment: str) -> None:
        """A fault counts only if it found a live process that was not frozen already."""
        kind = self._random.choices(self._kinds, [KINDS[each] for each in self._kinds])[0]
        pick, leases = self._random.random(), self._random.uniform(0.05, 2)
        action, role = kind.split()
        with contextlib.suppress(HpodError, psutil.Error):
            targets = self._targets(role, experiment, spares_killed=action == "kill")
            alive = [(key, process) for key, pid in targets if (process := self._arena.own(pid))]
            if alive := [each for each in alive if each[1] not in self._frozen]:
                number, process = alive[int(pick * len(alive))]
                process.send_signal(_SIGNALS[action])
                self.dealt[kind] += 1
                if action == "freeze":
                    self._frozen[process] = time.monotonic() + leases * self._arena.lease_s
                elif role == "trial":
                    self._killed_trials.add((experiment, number))

    def thaw(self, everything: bool = False) -> None:
        for process, until in list(self._frozen.items()):
            if everything or time.monotonic() >= until:
                del self._frozen[process]
                with contextlib.suppress(psutil.Error):
                    process.send_signal(signal.SIGCONT)

    def _targets(self, role: str, experiment: str, spares_killed: bool) -> list[tuple[int, int | None]]:
        arena = self._arena
        if role == "trial":
            # A crash costs a retry and the default is one, so a second would rightly fail the trial.
            starts = [each for each in read_diary(arena.diary) if "child" in each][-12:]
            spared = self._killed_trials if spares_killed else set()
            return [
                (each["trial"], each["pid"]) for each in starts if (experiment, each["trial"]) not in spared
            ]
        if role == "supervisor":
            return [(0, pid) for pid in arena.supervisors()]
        if role == "driver":
            return [(0, each.process.pid) for each in records.drivers(arena.home)]
        if role == "service":
            service = records.service(arena.home)
            return [(0, service.process.pid)] if service and control.is_running(arena.home) else []
        server = records.mongod(arena.home)
        return [(0, server.process.pid)] if server else []
