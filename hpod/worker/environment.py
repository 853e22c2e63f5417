"""A revision's own environment on this machine: wanted, being built, ready or failed."""

from __future__ import annotations

import asyncio
import importlib.util
import os
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from hpod.environments.preparation import Environment, Order, Preparation
from hpod.model.errors import HpodError

_FIRST_RETRY_S = 10.0
_LONGEST_RETRY_S = 3600.0


class EnvironmentBuild:
    """No trial is claimed until it is ready, so a failure costs none."""

    def __init__(self) -> None:
        self.ready: Environment | None = None
        self.failure: str | None = None  # it stays while the next try runs
        self._task: asyncio.Task[None] | None = None
        self._retry_s = 0.0
        self._retry_at = 0.0

    def advance(self, order: Callable[[], Awaitable[Order]], changed: Callable[[], None]) -> None:
        """Start a build, if one is due. `changed` is called at its end, unless it fails once more."""
        if self.ready and not self.ready.is_there:
            self.ready = None
        is_running = self._task is not None and not self._task.done()
        if not (self.ready or is_running) and time.monotonic() >= self._retry_at:
            self._task = asyncio.ensure_future(self._build(order, changed))

    def abandon(self) -> None:
        if self._task:
            self._task.cancel()

    async def _build(self, order: Callable[[], Awaitable[Order]], changed: Callable[[], None]) -> None:
        had_failed = self.failure is not None
        try:
            self.ready = await _prepare(await order())
            self.failure = None
        except (HpodError, OSError) as error:
            self.failure = str(error)
            self._retry_s = min(2 * self._retry_s or _FIRST_RETRY_S, _LONGEST_RETRY_S)
            self._retry_at = time.monotonic() + self._retry_s
        if self.ready or not had_failed:  # retries must not keep an idle worker from leaving
            changed()


async def prepared_here(order: Order) -> Environment:
    """For a command that cannot go on without it."""
    try:
        return await _prepare(order)
    except HpodError as error:
        raise HpodError(f"This machine cannot run the trial: {error}") from None


async def _prepare(order: Order) -> Environment:
    if importlib.util.find_spec("uv") is None:
        raise HpodError(
            "it lacks uv, which --ssh sends only if the experiment has `python` or `requirements` at the "
            "start. Start the command again"
        )
    preparation = Preparation(order)
    try:
        return await asyncio.wrap_future(preparation.result)
    finally:
        preparation.abandon()


def unpacked_files(folder: Path) -> dict[str, str]:
    """For `Order.files`."""
    files: dict[str, str] = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [each for each in folders if each != ".git"]
        files |= {os.path.relpath(path, folder): path for path in (os.path.join(parent, n) for n in names)}
    return files
