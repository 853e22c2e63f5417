"""Noticing signals through a pipe, whatever handler is in place by the time they come."""

from __future__ import annotations

import contextlib
import os
import signal


class Signals:
    def __init__(self, *numbers: int) -> None:
        self.pipe, self._writer = os.pipe()
        os.set_blocking(self.pipe, False)
        os.set_blocking(self._writer, False)
        self._numbers = numbers
        self._terminated = False
        self._open = True
        signal.set_wakeup_fd(self._writer, warn_on_full_buffer=False)
        for number in numbers:
            signal.signal(number, self._handle)
        self.flagged = False  # as `terminated`, but free to read, and blind if the handler was replaced

    def _handle(self, number: int, frame: object) -> None:
        self.flagged = self.flagged or number == signal.SIGTERM

    def terminated(self) -> bool:
        """Whether a SIGTERM has come. It empties the pipe."""
        with contextlib.suppress(BlockingIOError):
            while self._open:
                self._terminated |= signal.SIGTERM in os.read(self.pipe, 4096)
        return self._terminated or self.flagged

    def forget(self) -> None:
        self.terminated()
        self._terminated = self.flagged = False

    def close(self) -> None:
        """For a forked child, which must die of SIGTERM as usual and must not speak for its parent."""
        if self._open:
            self._open = False
            signal.set_wakeup_fd(-1)
            for number in self._numbers:
                if signal.getsignal(number) == self._handle:
                    signal.signal(number, signal.SIG_DFL)
            os.close(self.pipe)
            os.close(self._writer)
