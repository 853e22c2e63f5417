"""Output that outlasts its terminal. A command that has lost one still has workers to keep or to end."""

from __future__ import annotations

import contextlib
import errno
import os
import sys
from collections.abc import Iterator
from typing import Any, TextIO, cast

from hpod.local.wording import printable


def say(text: str) -> None:
    """A line on standard error, from any thread."""
    with contextlib.suppress(BrokenPipeError):
        print(printable(text), file=lasting(sys.stderr), flush=True)


def lasting(stream: TextIO) -> TextIO:
    """The same stream, but what it gets after its terminal has gone is dropped."""
    return cast(TextIO, _Lasting(stream))


class _Lasting:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._surviving():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._surviving():
            self._stream.flush()

    @contextlib.contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            # Other code writes there too, and what is left in the buffer would fail when Python exits.
            own = self._stream.fileno()
            lost = [each for each in {own, 1, 2} if os.path.sameopenfile(each, own)]
            with open(os.devnull, "wb") as nowhere:
                for descriptor in lost:
                    os.dup2(nowhere.fileno(), descriptor)
