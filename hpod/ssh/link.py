"""One byte stream between the launcher and a resident. It carries notes, and connections to the broker.

The stream is ssh's standard input and output. Unlike `ssh -R`, that works where the server forbids
forwarding, and the worker's address stays the same when the stream is replaced.
"""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import struct
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from hpod.model import codec

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

#: The time without a frame after which a link counts as lost. It leaves most of a lease to make the next.
SILENCE_S = 8
_HEADER = struct.Struct("!BII")  # kind, channel, length
_PING, _NOTE, _OPEN, _DATA = range(4)  # empty data closes a channel
_PIECE_BYTES = 16 << 10


async def _refuse() -> Streams:
    raise ConnectionRefusedError


class Link:
    def __init__(
        self,
        streams: Streams,
        hear: Callable[[bytes], None],
        dial: Callable[[], Awaitable[Streams]] = _refuse,
    ) -> None:
        """`hear` gets each note. `dial` continues each connection that the other end carries in."""
        self._reader, self._writer = streams
        self._hear = hear
        self._dial = dial
        # These need no limit: MongoDB's two ends take turns, so each holds one message at most.
        self._inboxes: dict[int, asyncio.Queue[bytes]] = {}
        self._numbers = itertools.count()
        self._tasks: set[asyncio.Task[None]] = set()
        self._turn = asyncio.Lock()
        self._silent_s = 0

    async def run(self) -> None:
        """Until the stream ends or falls silent."""
        self._spawn(self._ping())
        try:
            with contextlib.suppress(OSError, asyncio.IncompleteReadError):
                while True:
                    await self._receive()
        finally:
            self.cut()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def cut(self) -> None:
        self._writer.transport.abort()

    def tell(self, note: object) -> None:
        self._send(_NOTE, 0, codec.pack(note))

    def carry(self, streams: Streams) -> None:
        if self._writer.is_closing():
            return streams[1].close()
        channel = next(self._numbers)
        self._inboxes[channel] = asyncio.Queue()
        self._send(_OPEN, channel)
        self._spawn(self._relay(channel, streams))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _send(self, kind: int, channel: int, data: bytes = b"") -> None:
        if not self._writer.is_closing():
            self._writer.write(_HEADER.pack(kind, channel, len(data)) + data)

    async def _ping(self) -> None:
        # Pings are counted, and not the clock's seconds, so that a process that was suspended reads first.
        while self._silent_s < SILENCE_S:
            self._send(_PING, 0)
            await asyncio.sleep(1)
            self._silent_s += 1
        self.cut()

    async def _receive(self) -> None:
        kind, channel, length = _HEADER.unpack(await self._reader.readexactly(_HEADER.size))
        data = await self._reader.readexactly(length)
        self._silent_s = 0
        if kind == _NOTE:
            self._hear(data)
        elif kind == _OPEN:
            self._inboxes[channel] = asyncio.Queue()
            self._spawn(self._relay(channel, None))
        elif kind == _DATA and channel in self._inboxes:
            self._inboxes[channel].put_nowait(data)

    async def _relay(self, channel: int, streams: Streams | None) -> None:
        try:
            with contextlib.suppress(OSError):
                reader, writer = streams or await self._dial()
                with contextlib.closing(writer):
                    self._spawn(self._forward(channel, reader))
                    while data := await self._inboxes[channel].get():
                        writer.write(data)
        finally:
            del self._inboxes[channel]
            self._send(_DATA, channel)

    async def _forward(self, channel: int, reader: asyncio.StreamReader) -> None:
        with contextlib.suppress(OSError):
            while data := await reader.read(_PIECE_BYTES):
                async with self._turn:  # so that a renewal of the lease waits for no whole checkpoint
                    self._send(_DATA, channel, data)
                    await self._writer.drain()
        if inbox := self._inboxes.get(channel):
            inbox.put_nowait(b"")
