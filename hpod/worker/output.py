"""An attempt's output. The broker keeps its head and its tail, however much there is between them."""

from __future__ import annotations

import asyncio
import contextlib
import os
import time
from collections.abc import Callable

from hpod.model.errors import HpodError
from hpod.store.logs import LogPiece
from hpod.worker.context import Context
from hpod.worker.transcript import Transcript
from hpod.worker.transfers import Payload

HEAD_BYTES = TAIL_BYTES = 1 << 20
_PIECE_BYTES = 1 << 16
_SEND_EVERY_S = 0.5
_BARS_EVERY_S = 2.0


class Output:
    def __init__(self, context: Context, experiment: str, trial: int, ticket: int) -> None:
        self._context = context
        self._payload = Payload(experiment, trial, "log")
        self._place = (experiment, trial, ticket)
        self._loop = asyncio.get_running_loop()
        self._readers: dict[int, bool] = {}  # whether it is standard error
        self._head = bytearray()  # not sent yet
        self._tail = bytearray()  # not sent yet
        self._transcript = Transcript()
        self._unfinished = b""  # as the broker has it
        self._unfinished_at = 0.0
        self._unfinished_versions = 0
        self._size = 0
        self._sender: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()
        self.on_output: Callable[[], None] = lambda: None

    @property
    def errors(self) -> str:
        """The end of standard error, once this is closed."""
        return self._transcript.errors.encode(errors="surrogateescape").decode(errors="replace")

    def open(self) -> list[int]:
        """Descriptors for standard output and error, which the caller passes on and closes."""
        writers = []
        for is_errors in (False, True):
            reader, writer = os.pipe()
            os.set_blocking(reader, False)
            self._readers[reader] = is_errors
            self._loop.add_reader(reader, self._read, reader)
            writers.append(writer)
        return writers

    def add(self, data: bytes) -> None:
        """Finished lines."""
        room = max(0, HEAD_BYTES - self._size)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[:-TAIL_BYTES]
        self._size += len(data)
        if not self.is_sending:
            self._sender = self._loop.create_task(self._send())

    def close(self) -> None:
        for reader in list(self._readers):
            # Bounded, since something that a reused process started may still be writing.
            for _ in range(64):
                if not self._read(reader):
                    break
            self._forget(reader)
        self._closing.set()
        if (rest := self._transcript.close(time.monotonic())) or self._unfinished:
            self.add(rest)

    @property
    def is_sending(self) -> bool:
        return self._sender is not None and not self._sender.done()

    async def sent(self) -> None:
        if self._sender:
            await asyncio.shield(self._sender)

    def _read(self, reader: int) -> bool:
        try:
            data = os.read(reader, _PIECE_BYTES)
        except BlockingIOError:
            return False
        if data:
            self.add(self._transcript.write(data, self._readers[reader], time.monotonic()))
            self.on_output()
        else:
            self._forget(reader)
        return bool(data)

    def _forget(self, reader: int) -> None:
        if self._readers.pop(reader, None) is not None:
            self._loop.remove_reader(reader)
            os.close(reader)

    async def _send(self) -> None:
        while self._has_news():
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._closing.wait(), _SEND_EVERY_S)
            if not self._closing.is_set():
                self.add(self._transcript.take(time.monotonic()))
            parts = {min(self._size, HEAD_BYTES) - len(self._head): self._head} if self._head else {}
            parts[self._size - len(self._tail)] = self._tail
            pieces = [
                LogPiece(*self._place, offset + start, bytes(data[start : start + _PIECE_BYTES]))
                for offset, data in parts.items()
                for start in range(0, len(data), _PIECE_BYTES)
            ]
            self._head = bytearray()
            self._tail = bytearray()
            with contextlib.suppress(HpodError):  # refused credentials end the supervisor by another way
                if pieces:
                    await self._store(pieces, self._size - TAIL_BYTES)
                await self._store_unfinished()

    def _has_news(self) -> bool:
        is_settling = self._transcript.is_settling and not self._closing.is_set()
        return bool(self._head or self._tail) or is_settling or self._drawn() != self._unfinished

    def _drawn(self) -> bytes:
        return b"" if self._closing.is_set() else self._transcript.unfinished()[-_PIECE_BYTES:]

    async def _store_unfinished(self) -> None:
        drawn = self._drawn()
        is_due = not drawn or time.monotonic() - self._unfinished_at >= _BARS_EVERY_S
        if drawn == self._unfinished or not is_due:
            return
        self._unfinished = drawn
        self._unfinished_at = time.monotonic()
        self._unfinished_versions += 1
        contact = self._context.contact
        await contact.insist(
            contact.store.logs.set_unfinished, *self._place, self._unfinished_versions, drawn
        )

    async def _store(self, pieces: list[LogPiece], tail_start: int) -> None:
        contact = self._context.contact
        await contact.insist_on(lambda: self._context.transfers.append_log(self._payload, pieces))
        if tail_start > HEAD_BYTES:
            await contact.insist(contact.store.logs.cut, *self._place, HEAD_BYTES, tail_start)
