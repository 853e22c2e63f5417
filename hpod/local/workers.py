"""The workers of `hpod run`: a supervisor process beside the caller."""

from __future__ import annotations

import os
import socket
from collections.abc import Collection
from typing import TYPE_CHECKING, Protocol

from hpod.model.errors import HpodError
from hpod.worker.attached import AttachedWorker

if TYPE_CHECKING:
    from hpod.model.fleet import SupervisorStatus
    from hpod.worker.options import WorkerOptions


class Workers(Protocol):
    """Those that a command starts, here or elsewhere, and that end with it."""

    def serve(self, options: WorkerOptions) -> None: ...

    def keep_going(self) -> None:
        """Called while the experiment runs. Raises if they have given up."""

    def ran(self, host: str, pid: int) -> bool:
        """Whether that supervisor was one of them. One that was aborted holds its lease for a while yet."""

    def release(self) -> None: ...

    def dismiss(self) -> None:
        """It may be called twice, and without `serve`."""


class RemoteWorkers(Workers, Protocol):
    def speak_for_all(self, fleet: Collection[SupervisorStatus]) -> bool:
        """Whether what none of these supervisors can do is not to be expected of any that is yet to come."""


class LocalWorkers:
    def __init__(self) -> None:
        """The supervisor starts at once, so that its imports overlap the caller's."""
        self._worker = AttachedWorker()
        self._options: WorkerOptions | None = None

    def serve(self, options: WorkerOptions) -> None:
        self._options = options
        self._worker.serve(options)

    def keep_going(self) -> None:
        """Replace a supervisor that was killed. One that gave up has said why, and would again."""
        if self._options is None or (code := self._worker.poll()) is None:
            return
        if 0 < code < 128:
            raise HpodError(f"The worker exited with code {code}. The same command continues the experiment.")
        self._worker = AttachedWorker()
        self._worker.serve(self._options)

    def ran(self, host: str, pid: int) -> bool:
        return ran_here(host, pid)

    def release(self) -> None:
        """Tell it to go, without waiting."""
        self._worker.drain()

    def dismiss(self) -> None:
        """Running trials save and are handed back, unless a Ctrl-C cuts that short."""
        try:
            self.release()
            self._worker.wait()
        except KeyboardInterrupt:
            self._worker.abort()
            self._worker.wait()
            raise


def ran_here(host: str, pid: int) -> bool:
    import psutil

    return host == socket.gethostname() and (pid == os.getpid() or not psutil.pid_exists(pid))
