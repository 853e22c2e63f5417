"""What a driver that has ended leaves for its host: an exit code, and the plug-in calls that it was in."""

from __future__ import annotations

import os
from pathlib import Path

#: The broker was away or refused it, which is no fault of the experiment's.
BROKER_TROUBLE = 75
#: A plug-in's call kept it from a user's request.
STUCK = 76

_PREFIX = "call-"
_BYTES = 256


class CallMarker:
    """A file that names the plug-in call that a thread is in. It is all that survives a segfault."""

    def __init__(self, scratch: str, thread: str) -> None:
        self._descriptor = os.open(Path(scratch, _PREFIX + thread), os.O_WRONLY | os.O_CREAT, 0o600)
        self.clear()

    def write(self, plugin: str, place: object) -> None:
        """`place` tells one call from the next, and is the same when a later driver repeats the call."""
        text = f"{plugin}\n{place}".encode(errors="replace")
        os.pwrite(self._descriptor, text[:_BYTES].ljust(_BYTES), 0)

    def clear(self) -> None:
        os.pwrite(self._descriptor, b" " * _BYTES, 0)


def open_calls(scratch: Path) -> set[tuple[str, str]]:
    """The plug-in and the place of each call that never returned."""
    texts = (each.read_text(errors="replace").strip() for each in scratch.glob(_PREFIX + "*"))
    return {text.partition("\n")[::2] for text in texts if text}
