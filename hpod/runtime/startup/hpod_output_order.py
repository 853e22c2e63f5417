"""Keeps standard output and error in order, though they go through two pipes.

A reader cannot tell which of two full pipes was written first. So a writer that turns from one to the other
waits until the reader has emptied the first.
"""

from __future__ import annotations

import fcntl
import os
import stat
import sys
import termios
import time

TYPE_CHECKING = False  # importing typing would slow the start of every Python that the program runs
if TYPE_CHECKING:
    from typing import Any

_OTHER = {1: 2, 2: 1}
_PATIENCE_S = 0.25
_LOOK_EVERY_S = 5e-5


class Turns:
    def __init__(self) -> None:
        self._last: int | None = None
        self._unread: set[int] = set()  # pipes that were waited for in vain, and have not been empty since

    def take(self, descriptor: int) -> None:
        """Call before each write to descriptor 1 or 2."""
        if descriptor == self._last:
            return
        self._last = descriptor
        other = _OTHER[descriptor]
        deadline = time.monotonic() + _PATIENCE_S
        while _holds_output(other):
            if other in self._unread or time.monotonic() > deadline:
                self._unread.add(other)
                return
            time.sleep(_LOOK_EVERY_S)
        self._unread.discard(other)


def _holds_output(descriptor: int) -> bool:
    try:
        is_pipe = stat.S_ISFIFO(os.fstat(descriptor).st_mode)
        return is_pipe and any(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)))
    except OSError:  # the code has closed it
        return False


def keep() -> None:
    """For what Python code prints. The streams stay the same objects, since loggers hold on to them."""
    turns = Turns()
    for descriptor, stream in ((1, sys.__stdout__), (2, sys.__stderr__)):
        if stream is not None:
            _write_in_turn(getattr(stream.buffer, "raw", stream.buffer), descriptor, turns)


def _write_in_turn(file: Any, descriptor: int, turns: Turns) -> None:
    write = file.write

    def in_turn(data: bytes) -> Any:
        turns.take(descriptor)
        return write(data)

    file.write = in_turn
