"""Waits that can be called off from elsewhere."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from typing import Any, TypeVar

from hpod.model.errors import HpodError

T = TypeVar("T")


class WaitCancelledError(HpodError):
    """The text says why."""


class CancelScope:
    def __init__(self) -> None:
        self._why: str | None = None
        self._waits: set[asyncio.Future[Any]] = set()

    def cancel(self, why: str) -> None:
        """Cancel what is being waited for, and whatever would be."""
        self._why = why
        for each in self._waits:
            each.cancel()

    async def wait(self, work: Awaitable[T]) -> T:
        future = asyncio.ensure_future(work)
        self._waits.add(future)
        if self._why:
            future.cancel()
        try:
            await asyncio.wait([future])
        finally:
            self._waits.discard(future)
            future.cancel()
        if future.cancelled():
            raise WaitCancelledError(self._why)
        return future.result()
