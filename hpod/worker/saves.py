"""An attempt's checkpoints on their way from its folder to the store, while it trains on."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from hpod.model.errors import HpodError
from hpod.model.messages import Blob, Checkpoint, Saved
from hpod.model.progress import Progress
from hpod.worker.scratch import remove


@dataclass(frozen=True)
class Save:
    folder: Path
    progress: Progress
    best: bool


class Saves:
    """At most four lie on the disk: one being sent, a best and a latest that wait, and a best held back."""

    def __init__(
        self,
        upload: Callable[[Path, str], Awaitable[Blob]],
        announce: Callable[[Saved], None],
        warn: Callable[[str], None],
    ) -> None:
        self._upload = upload
        self._announce = announce
        self._warn = warn
        self.has_failed = False  # the last upload
        self._held: Save | None = None
        self._waiting: list[Save] = []
        self._sender: asyncio.Task[None] | None = None

    def add(self, save: Save, now: bool) -> None:
        held = self._held
        self._held = None
        if held and save.best:
            remove(held.folder)
        elif held:
            # First, so that a trial which resumes from the later state has the one that its score is from.
            self._queue(held)
        if now:
            self._queue(save)
        else:
            self._held = save
        if self._waiting and (self._sender is None or self._sender.done()):
            self._sender = asyncio.get_running_loop().create_task(self._send_waiting())

    async def finish(self, wanted: bool) -> list[Saved]:
        """Send the rest. What was held back is returned unannounced, to be posted along with the end."""
        if not wanted:
            self._held = None
            self._waiting = []
        if self._sender:
            await self._sender
        saved = await self._send(self._held) if self._held else None
        return [saved] if saved else []

    def _queue(self, save: Save) -> None:
        for outdated in [each for each in self._waiting if save.best or not each.best]:
            self._waiting.remove(outdated)
            remove(outdated.folder)
        self._waiting.append(save)

    async def _send_waiting(self) -> None:
        while self._waiting:
            if saved := await self._send(self._waiting.pop(0)):
                self._announce(saved)

    async def _send(self, save: Save) -> Saved | None:
        try:
            blob = await self._upload(save.folder, f"step{save.progress.step:010d}")
        except (HpodError, OSError) as error:
            self.has_failed = True
            self._warn(f"A checkpoint could not be stored, and the previous one is kept: {error}")
            return None
        finally:
            remove(save.folder)
        self.has_failed = False
        return Saved(Checkpoint(blob, save.progress), save.best)
