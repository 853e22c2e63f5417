"""A slow link to a broker, as a proxy on loopback."""

import asyncio
import contextlib
import dataclasses
import threading
import time

from hpod.store.address import parse_address


class SlowLink:
    """All connections share `rate` bytes a second each way. `carried` counts up and down."""

    def __init__(self, sandbox, rate, role="worker"):
        self.rate = rate
        self.carried = {"up": 0, "down": 0}
        self._free = {"up": 0.0, "down": 0.0}
        self._broker = parse_address(sandbox.hpod("broker", "invite", "--role", role).stdout)
        self._writers = set()
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._relay, "127.0.0.1", 0))
        self.address = dataclasses.replace(self._broker, port=self._server.sockets[0].getsockname()[1])
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def break_connections(self):
        self._loop.call_soon_threadsafe(lambda: [each.transport.abort() for each in self._writers])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _stop(self):
        self._server.close()
        relays = asyncio.all_tasks() - {asyncio.current_task()}
        for each in self._writers:
            each.transport.abort()
        self.rate = float("inf")
        await asyncio.gather(*relays, return_exceptions=True)

    async def _relay(self, near_reader, near_writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._broker.port)
        self._writers |= {near_writer, far_writer}
        await asyncio.gather(
            self._carry(near_reader, far_writer, "up"), self._carry(far_reader, near_writer, "down")
        )

    async def _carry(self, reader, writer, direction):
        with contextlib.suppress(OSError):
            while not writer.is_closing() and (data := await reader.read(8192)):
                self.carried[direction] += len(data)
                self._free[direction] = max(self._free[direction], time.monotonic() - 0.02)
                self._free[direction] += len(data) / self.rate
                await asyncio.sleep(self._free[direction] - time.monotonic())
                writer.write(data)
                await writer.drain()
        writer.close()
