"""A program's output on its way to the log, and in lines with the time at which each came."""

from __future__ import annotations

import collections
import functools
import os
import selectors
import time
from typing import NamedTuple

from hpod.runtime.startup.hpod_output_order import Turns

_LONGEST_LINE = 1 << 16
_ERRORS_BYTES = 4000
_STDERR = 2


class Line(NamedTuple):
    text: str
    stream: int
    time: float


class ProgramOutput:
    def __init__(self, selector: selectors.BaseSelector, keeps_lines: bool) -> None:
        self.lines: collections.deque[Line] = collections.deque()
        self._selector = selector
        self._keeps_lines = keeps_lines
        self._partial: dict[int, bytes] = collections.defaultdict(bytes)
        self._errors = b""
        self._turns = Turns()

    @property
    def errors(self) -> str:
        """The end of standard error."""
        return self._errors.decode(errors="replace")

    def watch(self, descriptor: int, stream: int) -> None:
        self._selector.register(
            descriptor, selectors.EVENT_READ, functools.partial(self._read, descriptor, stream)
        )

    def _read(self, descriptor: int, stream: int) -> None:
        data = os.read(descriptor, 1 << 16)
        now = time.time()
        if not data:
            self._selector.unregister(descriptor)
        self._turns.take(stream)
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(stream, rest) :]
        if stream == _STDERR:
            self._errors = (self._errors + data)[-_ERRORS_BYTES:]
        if self._keeps_lines:
            *lines, partial = (self._partial[stream] + (data or b"\n")).split(b"\n")
            self._partial[stream] = partial[-_LONGEST_LINE:]
            self.lines.extend(Line(each.decode(errors="replace"), stream, now) for each in lines)
