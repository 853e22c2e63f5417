"""A blob's upload or download, which another thread can watch and abandon."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TypeVar

from hpod.model.errors import BrokerAwayError, HpodError

T = TypeVar("T")

_RETRY_S = 0.25


class Transfer:
    def __init__(self, waits_while: Callable[[], bool] = lambda: False) -> None:
        """While `waits_while()`, an outage delays the transfer instead of ending it."""
        self.moved = 0
        self._waits_while = waits_while
        self._abandoned = threading.Event()

    def abandon(self) -> None:
        self._abandoned.set()

    def check(self) -> None:
        if self._abandoned.is_set():
            raise HpodError("The transfer was abandoned.")

    def step(self, operation: Callable[[], T]) -> T:
        while True:
            self.check()
            try:
                return operation()
            except BrokerAwayError:
                if not self._waits_while():
                    raise
            self._abandoned.wait(_RETRY_S)
