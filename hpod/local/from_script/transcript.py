"""The lines that a script prints, up to a bound that keeps some of each kind."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections import Counter, deque
from collections.abc import Iterator

from hpod.local.from_script.patterns import NUMBER, Printed
from hpod.spec.patterns import as_shown

_MOST_ALIKE = 2000  # lines that differ only in their numbers
_MOST_LINES = 20_000
_LONGEST_LINE = 2000
_TAIL_LINES = 15


class Transcript:
    def __init__(self) -> None:
        self.lines: list[Printed] = []
        self.tail: deque[str] = deque(maxlen=_TAIL_LINES)
        self._partial = {1: b"", 2: b""}
        self._alike: Counter[str] = Counter()

    @contextlib.contextmanager
    def pipe(self, stream: int) -> Iterator[int]:
        """Gives the end to write to, which the caller closes. The running event loop reads the other."""
        loop = asyncio.get_running_loop()
        reader, writer = os.pipe()
        os.set_blocking(reader, False)
        loop.add_reader(reader, self._read, reader, stream)
        yield writer
        while self._read(reader, stream):
            pass
        loop.remove_reader(reader)
        os.close(reader)
        self._note(self._partial[stream], stream)

    def _read(self, reader: int, stream: int) -> bool:
        try:
            data = os.read(reader, 1 << 16)
        except BlockingIOError:
            return False
        if not data:
            asyncio.get_running_loop().remove_reader(reader)
        *lines, partial = (self._partial[stream] + data).split(b"\n")
        self._partial[stream] = partial[-4 * _LONGEST_LINE :]
        for line in lines:
            self._note(line, stream)
        return bool(data)

    def _note(self, line: bytes, stream: int) -> None:
        text = as_shown(line.decode(errors="replace"))[:_LONGEST_LINE]
        if not text.strip():
            return
        self.tail.append(text)
        if len(self.lines) < _MOST_LINES:
            shape = " ".join(NUMBER.sub(" ", text).split())
            self._alike[shape] += 1
            if self._alike[shape] <= _MOST_ALIKE:
                self.lines.append(Printed(text, stream))
