"""Kills, freezes, full disks and slow links, drawn at random."""

from __future__ import annotations

import contextlib
import functools
import random
import signal
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import psutil

from hpod.broker import control, records
from hpod.model.errors import HpodError
from scripts.chaos_run.arena import Arena
from scripts.chaos_run.evidence import read_diary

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
    "fill disk": 2,
    "slow link": 2,
    "cut link": 1,
}
_SIGNALS = {"kill": signal.SIGKILL, "terminate": signal.SIGTERM, "freeze": signal.SIGSTOP}


@dataclass(frozen=True)
class _Lasting:
    until: float
    heal: Callable[[], object]
    keep_up: Callable[[], object] = lambda: None


class Faults:
    def __init__(self, arena: Arena, seed: int, kinds: list[str]) -> None:
        self.dealt: Counter[str] = Counter()
        self._arena = arena
        self._random = random.Random(seed)
        self._kinds = kinds
        self._lasting: dict[object, _Lasting] = {}  # by the process, disk or link that suffers it
        self._killed_seeds: set[int] = set()

    def pause_s(self) -> float:
        return self._random.uniform(0, self._arena.lease_s / 2)

    def deal(self) -> None:
        """A fault counts only if it found something that was alive, and not suffering from one already."""
        kind = self._random.choices(self._kinds, [KINDS[each] for each in self._kinds])[0]
        # A generator of its own, so that the kinds that follow do not depend on what this one finds.
        draws = random.Random(self._random.random())
        until = time.monotonic() + draws.uniform(0.05, 2) * self._arena.lease_s
        action, role = kind.split()
        with contextlib.suppress(HpodError, psutil.Error):
            if role == "disk":
                what = self._fill_disk(draws, until)
            elif role == "link":
                what = self._disturb_link(action, draws, until)
            else:
                what = self._signal(action, role, draws, until)
            if what:
                self.dealt[kind] += 1
                with (self._arena.folder / "faults.log").open("a") as log:
                    print(f"{time.time():.2f} {kind} {what} ({until - time.monotonic():.1f} s)", file=log)

    def heal(self, everything: bool = False) -> None:
        """End the faults whose time is up."""
        for victim, fault in list(self._lasting.items()):
            if everything or time.monotonic() >= fault.until:
                del self._lasting[victim]
                with contextlib.suppress(psutil.Error):
                    fault.heal()
            else:
                fault.keep_up()

    def _fill_disk(self, draws: random.Random, until: float) -> str | None:
        machine = draws.choice(self._arena.machines)
        disk = machine.disk
        if disk in self._lasting or not machine.is_up:
            return None
        room_bytes = draws.choice((0, 0, 16_000, 64_000, 600_000))
        fill = functools.partial(disk.fill, room_bytes)
        fill()
        if not room_bytes and draws.random() < 0.5:
            disk.refuse_new_files()
        self._lasting[disk] = _Lasting(until, disk.free, fill)
        return f"{disk.path.name}, leaving {room_bytes} bytes"

    def _disturb_link(self, action: str, draws: random.Random, until: float) -> str | None:
        machine = draws.choice(self._arena.machines)
        link = machine.link
        if action == "cut":
            return f"of {machine.disk.path.name}" if link.cut() else None
        if link in self._lasting or not machine.is_up:
            return None
        bytes_per_s = draws.choice((20_000, 60_000, 250_000))
        link.slow_down(bytes_per_s, delay_s=draws.uniform(0, 0.2))
        # A slow link is felt only if it outlasts the timeouts.
        self._lasting[link] = _Lasting(until + self._arena.lease_s, link.restore)
        return f"of {machine.disk.path.name}, to {bytes_per_s} bytes a second"

    def _signal(self, action: str, role: str, draws: random.Random, until: float) -> str | None:
        targets = self._trials(action) if role == "trial" else dict.fromkeys(self._pids(role))
        alive = [each for pid in targets if (each := self._arena.own(pid)) and each not in self._lasting]
        if not alive:
            return None
        process = draws.choice(alive)
        process.send_signal(_SIGNALS[action])
        if action == "freeze":
            self._lasting[process] = _Lasting(until, process.resume)
        elif role == "trial":
            self._killed_seeds.add(targets[process.pid])
        return str(process.pid)

    def _trials(self, action: str) -> dict[int, int]:
        """The seeds of the latest trials by process. A program has a second one, which reads its output."""
        starts = [each for each in read_diary(self._arena.diary) if "child" in each][-12:]
        # A crash costs a retry and the default is one, so a second would rightly fail the trial.
        spared = self._killed_seeds if action == "kill" else set()
        return {
            each[key]: each["seed"]
            for each in starts
            for key in ("pid", "reader")
            if key in each and each["seed"] not in spared
        }

    def _pids(self, role: str) -> list[int]:
        home = self._arena.home
        if role == "supervisor":
            return [each.pid for each in self._arena.supervisors()]
        if role == "driver":
            return [each.process.pid for each in records.drivers(home)]
        if role == "service":
            service = records.service(home)
            return [service.process.pid] if service and control.is_running(home) else []
        server = records.mongod(home)
        return [server.process.pid] if server else []
