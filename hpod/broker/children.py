"""Drivers' processes. One is started ahead, so that an experiment never waits for a driver's imports."""

from __future__ import annotations

import contextlib
import json
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from hpod.broker import folder
from hpod.store.home import Home

Child = subprocess.Popen[bytes]


class Children:
    def __init__(self, home: Home, log: Path, command: Sequence[str] = (sys.executable, "-m", "hpod.driver")):
        self.log = log
        self.exited = threading.Event()
        self._home = home
        self._command = command
        self._spare: Child | None = None

    @property
    def has_spare(self) -> bool:
        """Also true of one that has died: if it cannot start, starting it every second would not help."""
        return self._spare is not None

    def spare(self) -> Child:
        if self._spare is None or self._spare.poll() is not None:
            directory = folder.working_directory(self._home)
            with folder.open_log(self.log) as output:
                self._spare = subprocess.Popen(
                    self._command,
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    env=folder.child_environment(self._home),
                    cwd=directory,
                    start_new_session=True,
                )
        return self._spare

    def scratch(self, token: str) -> Path:
        """Where a driver may write. Its host removes that, since a driver that is killed cannot."""
        return self._home.path / "run" / f"scratch-{token}"

    def employ(self, child: Child, job: Mapping[str, object]) -> None:
        """Hand the spare its job. That goes through a pipe, because it may hold credentials."""
        self._spare = None
        assert child.stdin
        with contextlib.suppress(BrokenPipeError), child.stdin as pipe:
            pipe.write(json.dumps(job).encode() + b"\n")
        threading.Thread(target=self._await, args=(child,), daemon=True).start()

    def _await(self, child: Child) -> None:
        child.wait()
        self.exited.set()

    def dismiss_spare(self) -> None:
        if self._spare:
            self._spare.kill()
            self._spare.communicate()
            self._spare = None
