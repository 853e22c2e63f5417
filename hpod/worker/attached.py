"""A supervisor that belongs to another command, and ends with it."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import signal
import subprocess
import sys

from hpod.worker.options import WorkerOptions


class AttachedWorker:
    def __init__(self, isolated: bool = False) -> None:
        """If `isolated`, it imports nothing from the working directory or PYTHONPATH."""
        command = [sys.executable, *["-I"] * isolated, "-m", "hpod.worker"]
        # In its own session, so that Ctrl-C reaches only the command, which decides what follows.
        self._process = subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, start_new_session=True)
        self.pid = self._process.pid

    def serve(self, options: WorkerOptions) -> None:
        """The options go through a pipe, because they may hold credentials."""
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(dataclasses.asdict(options)).encode() + b"\n")

    def drain(self) -> None:
        """Have it save and hand back its trials, and exit."""
        assert self._process.stdin
        self._process.stdin.close()

    def abort(self) -> None:
        self.drain()
        self._process.send_signal(signal.SIGQUIT)

    def poll(self) -> int | None:
        return self._process.poll()

    def wait(self) -> int:
        return self._process.wait()
