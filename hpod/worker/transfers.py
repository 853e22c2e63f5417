"""A supervisor's uploads and downloads: made in threads, shown in its status, and abandoned if cancelled."""

from __future__ import annotations

import asyncio
import concurrent.futures
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from hpod.model import archive
from hpod.model.fleet import TransferStatus
from hpod.model.messages import Blob
from hpod.store.blobs import Bucket
from hpod.store.logs import LogPiece
from hpod.store.store import Store
from hpod.store.transfer import Transfer

T = TypeVar("T")

_SHOWN_AFTER_S = 1.0
_MOST_SHOWN = 32


@dataclass(frozen=True)
class Payload:
    """What a transfer carries."""

    experiment: str
    trial: int | None
    content: str  # such as `checkpoint`


@dataclass
class _Entry:
    payload: Payload
    direction: str
    size: int  # 0 while an upload waits for its turn
    began: float


class Transfers:
    def __init__(self, store: Store) -> None:
        self._store = store
        # They have threads of their own, so that no number of them can hold up a renewal.
        self._threads = concurrent.futures.ThreadPoolExecutor(4, "transfer")
        self._log_threads = concurrent.futures.ThreadPoolExecutor(16, "log")
        self._open: dict[Transfer, _Entry] = {}

    async def upload(self, payload: Payload, folder: Path, blob_id: str, to: str | None) -> Blob:
        entry = _Entry(payload, "up", 0, time.monotonic())

        def put(transfer: Transfer) -> Blob:
            files = archive.files_under(folder)
            entry.size = sum(each.path.stat().st_size for _, each in files if isinstance(each, archive.Dated))
            blob = self._store.blobs.put(blob_id, archive.stream(files), to, transfer)
            return replace(blob, has_links=any(isinstance(each, archive.Link) for _, each in files))

        return await self._run(self._threads, entry, put)

    async def download(self, payload: Payload, bucket: Bucket, blob: Blob, folder: Path) -> None:
        entry = _Entry(payload, "down", blob.size, time.monotonic())
        await self._run(self._threads, entry, lambda transfer: bucket.extract(blob, folder, transfer))

    async def append_log(self, payload: Payload, pieces: list[LogPiece]) -> None:
        entry = _Entry(payload, "up", sum(len(each.data) for each in pieces), time.monotonic())
        await self._run(self._log_threads, entry, lambda transfer: self._store.logs.append(pieces, transfer))

    def statuses(self) -> list[TransferStatus]:
        """Of those that take long enough to be noticed."""
        found: list[TransferStatus] = []
        for transfer, entry in self._open.items():
            if entry.size and time.monotonic() - entry.began > _SHOWN_AFTER_S and len(found) < _MOST_SHOWN:
                payload = entry.payload
                moved = min(transfer.moved, entry.size)  # an archive is a little larger than its files
                found.append(
                    TransferStatus(
                        payload.experiment, payload.trial, payload.content, entry.direction, moved, entry.size
                    )
                )
        return found

    def close(self) -> None:
        for transfer in self._open:
            transfer.abandon()
        for threads in (self._threads, self._log_threads):
            threads.shutdown(wait=False, cancel_futures=True)

    async def _run(
        self, threads: concurrent.futures.Executor, entry: _Entry, move: Callable[[Transfer], T]
    ) -> T:
        transfer = Transfer(waits_while=lambda: not self._store.connection.closed)
        self._open[transfer] = entry
        try:
            return await asyncio.get_running_loop().run_in_executor(threads, move, transfer)
        finally:
            transfer.abandon()
            del self._open[transfer]
