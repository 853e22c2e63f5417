"""Gives the managed mongod's spare disk space back.

Left to itself, it keeps a minute's writes a second time in its log, reuses the space of deleted documents
only after that minute, and never shortens a file.
"""

from __future__ import annotations

import contextlib
import math
import time
from pathlib import Path

from hpod.store import space
from hpod.store.connection import Connection
from hpod.store.space import CollectionSpace

_LOG_BYTES = 32 << 20
_LEAST_BYTES = 4 << 20  # less is not worth a flush, or moving anything
_LOOK_EVERY_S = 1.0
_QUIET_S = 3.0
_QUIET_TRIES = 3  # in vain, since MongoDB's own clean-up may yet free some pages
# Free space for each byte in use. While checkpoints come and go, the next one will soon fill a gap.
_SPARE_WHILE_BUSY = 0.5
_SPARE_WHEN_QUIET = 0.15


class Reclaimer:
    def __init__(self, connection: Connection, data: Path) -> None:
        self._connection = connection
        self._log = data / "journal"
        self._looked = -math.inf
        self._most_bytes = 0  # of data, since the last flush
        self._next_try = time.monotonic() + _QUIET_S  # an earlier service may have left something to do
        self._tries_left = 1

    def run_once(self) -> None:
        if self._has_long_log() or self._has_shrunk():
            self._reclaim(_SPARE_WHILE_BUSY)
            self._tries_left = _QUIET_TRIES
        elif self._tries_left and time.monotonic() >= self._next_try and not self._reclaim(_SPARE_WHEN_QUIET):
            self._tries_left -= 1

    def _has_long_log(self) -> bool:
        with contextlib.suppress(OSError):
            return sum(each.stat().st_size for each in self._log.iterdir()) > _LOG_BYTES
        return False

    def _has_shrunk(self) -> bool:
        if time.monotonic() - self._looked < _LOOK_EVERY_S:
            return False
        self._looked = time.monotonic()
        size = space.data_bytes(self._connection)
        self._most_bytes = max(self._most_bytes, size)
        return self._most_bytes - size > _LEAST_BYTES

    def _reclaim(self, spare: float) -> bool:
        """True if a file got shorter."""
        self._next_try = time.monotonic() + _QUIET_S
        self._most_bytes = space.data_bytes(self._connection)
        space.flush(self._connection)
        before = space.collections(self._connection)
        wasteful = [each for each in before if each.free > max(_LEAST_BYTES, spare * each.used)]
        for each in wasteful:
            space.shrink(self._connection, each.name)
        return bool(wasteful) and _total(space.collections(self._connection)) < _total(before) - _LEAST_BYTES


def _total(collections: list[CollectionSpace]) -> int:
    return sum(each.used + each.free for each in collections)
