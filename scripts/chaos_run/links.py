"""A worker's link to the broker: a proxy on loopback, which can be slowed or have its connections cut."""

from __future__ import annotations

import asyncio
import contextlib
import math
import socket
import threading
import time
from collections.abc import Callable

_LOOPBACK = "127.0.0.1"
_FAST_READ_BYTES = 1 << 16
_PACKET_BYTES = 4096  # connections take turns on a slow link, a packet each


class Link:
    def __init__(self, broker_port: Callable[[], int]) -> None:
        """The port is asked for at each connection, since a restarted broker may have moved."""
        self._broker_port = broker_port
        self._bytes_per_s = math.inf
        self._delay_s = 0.0
        self._free_at = {"up": 0.0, "down": 0.0}
        self._writers: set[asyncio.StreamWriter] = set()
        listener = socket.create_server((_LOOPBACK, 0))
        self.port: int = listener.getsockname()[1]
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._connect, sock=listener))
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def slow_down(self, bytes_per_s: float, delay_s: float) -> None:
        """All connections share the rate, in each direction."""
        self._bytes_per_s = bytes_per_s
        self._delay_s = delay_s

    def restore(self) -> None:
        self.slow_down(math.inf, 0)

    def cut(self) -> bool:
        """False if it had no connection."""
        writers = list(self._writers)
        for writer in writers:
            self._loop.call_soon_threadsafe(writer.transport.abort)
        return bool(writers)

    async def _connect(self, from_worker: asyncio.StreamReader, to_worker: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError), contextlib.closing(to_worker):
            from_broker, to_broker = await asyncio.open_connection(_LOOPBACK, self._broker_port())
            self._writers |= {to_worker, to_broker}
            await asyncio.gather(
                self._carry(from_worker, to_broker, "up"), self._carry(from_broker, to_worker, "down")
            )
            self._writers -= {to_worker, to_broker}

    async def _carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, way: str) -> None:
        in_flight: asyncio.Queue[tuple[float, bytes] | None] = asyncio.Queue()
        delivery = asyncio.create_task(_deliver(in_flight, writer))
        with contextlib.suppress(OSError):
            while data := await reader.read(self._read_size()):
                now = time.monotonic()
                self._free_at[way] = max(now, self._free_at[way]) + len(data) / self._bytes_per_s
                await asyncio.sleep(self._free_at[way] - now)
                in_flight.put_nowait((time.monotonic() + self._delay_s, data))
        in_flight.put_nowait(None)
        await delivery

    def _read_size(self) -> int:
        return _FAST_READ_BYTES if self._bytes_per_s == math.inf else _PACKET_BYTES


async def _deliver(
    in_flight: asyncio.Queue[tuple[float, bytes] | None], writer: asyncio.StreamWriter
) -> None:
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while packet := await in_flight.get():
            due, data = packet
            await asyncio.sleep(due - time.monotonic())
            writer.write(data)
            await writer.drain()
