"""The supervisor's calls to the broker, made in threads so that its loop never waits for one."""

from __future__ import annotations

import asyncio
import concurrent.futures
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from hpod.model.errors import BrokerAwayError, BrokerError, HpodError
from hpod.store.store import Store

log = logging.getLogger(__name__)
T = TypeVar("T")

_RETRY_S = 0.25


class Contact:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.away_since: float | None = None  # on the monotonic clock
        self._calls = concurrent.futures.ThreadPoolExecutor(64, "call")
        self._complaint = ""

    def call(self, function: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._calls, function, *arguments)

    async def insist(self, function: Callable[..., T], *arguments: Any) -> T:
        return await self.insist_on(lambda: self.call(function, *arguments))

    async def insist_on(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Try until it works. Only refused credentials are let through."""
        while True:
            try:
                return await attempt()
            except HpodError as error:
                self.note(error)
            await asyncio.sleep(_RETRY_S)

    def note(self, error: HpodError) -> None:
        """Say what is wrong, once. Raises the error again if waiting cannot mend it."""
        if isinstance(error, BrokerAwayError):
            if self.away_since is None:
                self.away_since = time.monotonic()
                log.warning("Waiting for the broker; any running trials train on. %s", error)
        elif isinstance(error, BrokerError):
            raise error
        elif str(error) != self._complaint:
            self._complaint = str(error)
            log.warning("%s Trying again.", error)

    def note_answer(self) -> None:
        if self.away_since is not None:
            self.away_since = None
            log.info("The broker answers.")

    def close(self) -> None:
        self.store.close()
        self._calls.shutdown(wait=False, cancel_futures=True)
