"""A broker and supervisors that belong to one chaos run. No other process is ever signalled."""

from __future__ import annotations

import contextlib
import os
import secrets
import signal
import subprocess
import sys
from pathlib import Path

import psutil

from hpod.broker import control
from hpod.store.home import Home
from hpod.store.store import Store

_MARK = "CHAOS_RUN"


class Arena:
    def __init__(self, folder: Path, lease_s: float, environ: dict[str, str]) -> None:
        self.folder = folder
        self.home = Home(folder / "home")
        self.diary = folder / "diary.jsonl"
        self.lease_s = lease_s
        self.store = Store.at(self.home.address, patience_s=60)
        self.glance = Store.at(self.home.address, patience_s=0, timeout_s=0.3)
        self._env = {name: value for name, value in environ.items() if name != "HPOD_BROKER"}
        self._env |= {
            "HPOD_HOME": str(self.home.path),
            "CHAOS_DIARY": str(self.diary),
            _MARK: secrets.token_hex(8),
        }
        self._supervisors: list[subprocess.Popen] = []
        self._starter: subprocess.Popen | None = None
        self._started = 0

    def hpod(self, *arguments: object, **env: str) -> subprocess.Popen:
        with (self.folder / "commands.log").open("ab") as log:
            return subprocess.Popen(
                [sys.executable, "-m", "hpod", *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self._env | env,
                cwd=self.folder,
                start_new_session=True,
            )

    def replenish(self) -> None:
        """What a reboot or a batch system would do: start a service and supervisors where there are none."""
        if not control.is_running(self.home) and (self._starter is None or self._starter.poll() is not None):
            self._starter = self.hpod("broker", "start", "--lease", f"{self.lease_s}s")
        self._supervisors = [each for each in self._supervisors if each.poll() is None]
        while len(self._supervisors) < 2:
            # Every other one gets a new disk, so that it cannot tell its predecessor's death from there.
            self._started += 1
            scratch = str(self.folder / f"scratch-{self._started // 2}")
            self._supervisors.append(self.hpod("worker", "--cpu", "--workers", 2, HPOD_SCRATCH=scratch))

    def await_broker(self) -> None:
        self.replenish()
        if self._starter and self._starter.wait() and not control.is_running(self.home):
            raise SystemExit(f"The broker did not start; see {self.folder / 'commands.log'}")

    def supervisors(self) -> list[int]:
        return [each.pid for each in self._supervisors if each.poll() is None]

    def own(self, pid: int | None) -> psutil.Process | None:
        with contextlib.suppress(psutil.Error):
            if pid and (process := psutil.Process(pid)).environ().get(_MARK) == self._env[_MARK]:
                return process
        return None

    def survivors(self) -> list[psutil.Process]:
        return [process for pid in psutil.pids() if pid != os.getpid() and (process := self.own(pid))]

    def stop(self) -> None:
        """As a user would."""
        for each in self._supervisors:
            each.send_signal(signal.SIGTERM)
        for each in filter(None, (*self._supervisors, self._starter)):
            with contextlib.suppress(subprocess.TimeoutExpired):
                each.wait(60)
        self.store.close()
        self.glance.close()
        self.hpod("broker", "stop").wait()
