"""How many bytes one operation may carry, so that it ends within a few seconds on any link.

Bytes that were handed to a socket cannot be called back. A large write on a slow link outlasts its timeout,
hides its progress, and holds up the renewal of the lease behind it.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from typing import Any

from pymongo import errors
from pymongo.database import Database

LEAST_BYTES = 8 << 10
_FIRST_BYTES = 32 << 10
_MOST_BYTES = 8 << 20
_AIM_S = 1.5
_MOST_GROWTH = 16  # a link may let a burst through faster than it goes on


class Pace:
    """Of one direction of a link."""

    def __init__(self) -> None:
        self.size = _FIRST_BYTES
        self._at_limit = False  # the link, and not caution, is what holds `size` down
        self._turn = threading.Lock()

    def fit(self, db: Database[Any], wanted: int) -> int:
        """How much of `wanted` the next operation should carry. An untried link is tried out first."""
        while self.size < wanted and not self._at_limit:
            size = self.size
            self._learn(size, echo_s(db, size))
            if self.size <= size:
                break
        return min(self.size, wanted)

    @contextlib.contextmanager
    def moving(self, size: int) -> Iterator[None]:
        """Learn from an operation that carries this much. On a slow link, such operations take turns."""
        if size < LEAST_BYTES:
            yield
            return
        with self._turn if self._at_limit and self.size < _MOST_BYTES // 8 else contextlib.nullcontext():
            began = time.monotonic()
            try:
                yield
            except errors.NetworkTimeout:
                self.size = LEAST_BYTES
                self._at_limit = False
                raise
            self._learn(size, time.monotonic() - began)

    def _learn(self, size: int, took_s: float) -> None:
        fitting = int(size * min(_AIM_S / max(took_s, 1e-6), _MOST_GROWTH))
        if took_s > 2 * _AIM_S or fitting > self.size:
            self.size = min(max(fitting, LEAST_BYTES), _MOST_BYTES)
        if took_s > _AIM_S / 3:
            self._at_limit = True
        elif size >= self.size // 2:
            self._at_limit = False


def echo_s(db: Database[Any], size: int) -> float:
    """The time that this many bytes take to the server and back."""
    padding = os.urandom(size)  # a tunnel may compress
    began = time.monotonic()
    db.meta.find_one({}, {"echo": {"$literal": padding}})
    return time.monotonic() - began
