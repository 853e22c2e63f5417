"""A broker and supervisors that belong to one chaos run. No other process is ever signalled."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import secrets
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil

from hpod.broker import control
from hpod.store.address import parse_address
from hpod.store.home import Home
from hpod.store.store import Store
from scripts.chaos_run.disks import Disk
from scripts.chaos_run.links import Link

_MARK = "CHAOS_RUN"


@dataclasses.dataclass
class Machine:
    link: Link
    disk: Disk
    supervisor: subprocess.Popen | None = None
    starts: int = 0

    @property
    def is_up(self) -> bool:
        return self.supervisor is not None and self.supervisor.poll() is None


class Arena:
    def __init__(self, folder: Path, lease_s: float, can_fill_disks: bool) -> None:
        self.folder = folder
        self.home = Home(folder / "home")
        self.diary = folder / "diary.jsonl"
        self.lease_s = lease_s
        self.store = Store.at(self.home.address, patience_s=60)
        self.glance = Store.at(self.home.address, patience_s=0, timeout_s=0.3)
        self.machines = [
            Machine(Link(lambda: self.home.address().port), Disk(folder / f"disk-{number}", can_fill_disks))
            for number in range(2)
        ]
        self.env = {name: value for name, value in os.environ.items() if name != "HPOD_BROKER"}
        self.env |= {
            "HPOD_HOME": str(self.home.path),
            "CHAOS_DIARY": str(self.diary),
            _MARK: secrets.token_hex(8),
        }
        self._starter: subprocess.Popen | None = None
        self._invite = ""

    def hpod(self, *arguments: object, log: str = "commands", **env: str) -> subprocess.Popen:
        with (self.folder / f"{log}.log").open("ab") as file:
            return subprocess.Popen(
                [sys.executable, "-m", "hpod", *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                env=self.env | env,
                cwd=self.folder,
                start_new_session=True,
            )

    def start(self) -> None:
        self.await_broker()
        command = [sys.executable, "-m", "hpod", "broker", "invite", "--role", "worker"]
        self._invite = subprocess.run(
            command, env=self.env, capture_output=True, text=True, check=True
        ).stdout
        self.replenish()

    def replenish(self) -> None:
        """What a reboot or a batch system would do: start a service and supervisors where there are none."""
        self._start_service()
        for machine in self.machines:
            if not machine.is_up:
                self._start_supervisor(machine)

    def await_broker(self) -> None:
        self._start_service()
        if self._starter and self._starter.wait() and not control.is_running(self.home):
            raise SystemExit(f"The broker did not start; see {self.folder / 'commands.log'}")

    def _start_service(self) -> None:
        if not control.is_running(self.home) and (self._starter is None or self._starter.poll() is not None):
            self._starter = self.hpod("broker", "start", "--lease", f"{self.lease_s}s")

    def _start_supervisor(self, machine: Machine) -> None:
        # Every other one gets a new folder, so that it cannot tell its predecessor's death from there.
        scratch = machine.disk.path / f"scratch-{machine.starts // 2}"
        shutil.rmtree(machine.disk.path / f"scratch-{machine.starts // 2 - 2}", ignore_errors=True)
        machine.starts += 1
        address = dataclasses.replace(parse_address(self._invite), port=machine.link.port)
        machine.supervisor = self.hpod(
            *("worker", "--cpu", "--workers", 2),
            log=f"worker-{self.machines.index(machine)}",
            HPOD_SCRATCH=str(scratch),
            HPOD_BROKER=address.invite(),
        )

    def supervisors(self) -> list[subprocess.Popen]:
        return [each.supervisor for each in self.machines if each.is_up]

    def own(self, pid: int | None) -> psutil.Process | None:
        with contextlib.suppress(psutil.Error):
            if pid and (process := psutil.Process(pid)).environ().get(_MARK) == self.env[_MARK]:
                return process
        return None

    def survivors(self) -> list[psutil.Process]:
        return [process for pid in psutil.pids() if pid != os.getpid() and (process := self.own(pid))]

    def stop(self) -> None:
        """As a user would."""
        for each in self.supervisors():
            each.send_signal(signal.SIGTERM)
        for each in filter(None, (*self.supervisors(), self._starter)):
            with contextlib.suppress(subprocess.TimeoutExpired):
                each.wait(60)
        self.store.close()
        self.glance.close()
        self.hpod("broker", "stop").wait()
        for machine in self.machines:
            machine.disk.remove()
