"""The process that stays on the other machine. It runs the worker, and takes its connections to the link."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import os
import signal
import socket
import sys
import time
from pathlib import Path

from hpod.model import codec
from hpod.model.errors import HpodError
from hpod.model.exits import describe_exit
from hpod.ssh import arrival
from hpod.ssh.link import Link
from hpod.ssh.notes import News, Orders, Station, Wish
from hpod.worker.attached import AttachedWorker
from hpod.worker.options import WorkerOptions

_TICK_S = 0.05
_FAREWELL_S = 2.0
_RESTART_S = 1.0


class Resident:
    def __init__(self) -> None:
        self._link: Link | None = None
        self._unlinked_since = time.monotonic()
        self._orders = Orders(Wish.SERVE)
        self._ordered = False
        self._leaving = Wish.SERVE
        self._station: Station | None = None

    async def run(self, listener: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            loop.add_signal_handler(number, self._leave, Wish.DRAIN)
        self._relay_output()
        path = Path(listener.getsockname())
        door = await asyncio.start_unix_server(self._attend, sock=listener)
        tunnel = await asyncio.start_server(self._carry, "127.0.0.1", 0)
        try:
            error = await self._work(tunnel.sockets[0].getsockname()[1])
        except Exception as failure:
            error = str(failure) if isinstance(failure, HpodError) else repr(failure)
        door.close()
        path.unlink(missing_ok=True)
        await asyncio.sleep(_TICK_S)  # for the worker's last lines
        self._tell(News(ended=True, error=error))
        deadline = time.monotonic() + _FAREWELL_S
        while self._link and time.monotonic() < deadline:
            await asyncio.sleep(_TICK_S / 5)

    async def _work(self, port: int) -> str | None:
        """Returns what went wrong."""
        worker = AttachedWorker(isolated=True)  # its imports overlap the look at the devices
        try:
            while not (self._ordered or self._leaving):
                await self._tick()
            if self._leaving:
                return None
            await self._dismiss_orphans()
            options = WorkerOptions(**self._orders.options)
            layout = await asyncio.to_thread(options.layout)
            groups = tuple(tuple(device.label for device in group) for group in layout.groups())
            while True:
                self._station = Station(socket.gethostname(), worker.pid, groups, tuple(layout.warnings))
                self._tell(News(self._station))
                if self._orders.invite is None:
                    return None
                invite = dataclasses.replace(self._orders.invite, host="127.0.0.1", port=port).invite()
                worker.serve(dataclasses.replace(options, broker=invite))
                code = await self._watch(worker)
                if self._leaving or code >= 0:
                    return f"The worker {describe_exit(code)}." if code > 0 else None
                self._tell(News(line=f"warning: The worker {describe_exit(code)}. Another is started."))
                await asyncio.sleep(_RESTART_S)
                worker = AttachedWorker(isolated=True)
        finally:
            worker.drain()
            await self._watch(worker)

    async def _watch(self, worker: AttachedWorker) -> int:
        obeyed = Wish.SERVE
        while (code := worker.poll()) is None:
            if obeyed != self._leaving:
                obeyed = self._leaving
                (worker.abort if obeyed == Wish.ABORT else worker.drain)()
            await self._tick()
        return code

    async def _tick(self) -> None:
        await asyncio.sleep(_TICK_S)
        if self._link is None and time.monotonic() - self._unlinked_since > self._orders.patience_s:
            self._leave(Wish.ABORT)  # there is nowhere to save to

    def _leave(self, wish: Wish) -> None:
        self._leaving = max(self._leaving, wish)

    async def _attend(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._link:  # the launcher has noticed a loss that this end has not
            self._link.cut()
        link = self._link = Link((reader, writer), self._hear)
        link.tell(News(self._station))
        await link.run()
        if self._link is link:
            self._link = None
            self._unlinked_since = time.monotonic()
            if not self._ordered:  # the launcher was interrupted, and may not know of this process
                self._leave(Wish.ABORT)

    def _hear(self, note: bytes) -> None:
        self._orders = codec.decode(Orders, note)
        self._ordered = True
        self._leave(Wish(self._orders.wish))

    def _tell(self, news: News) -> None:
        if self._link:
            self._link.tell(news)

    def _carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._link:
            self._link.carry((reader, writer))
        else:
            writer.close()

    def _relay_output(self) -> None:
        """What the worker says without a link is that the broker is away, which the launcher knows."""
        reader, writer = os.pipe()
        for descriptor in (1, 2):
            os.dup2(writer, descriptor)
        os.close(writer)

        def relay() -> None:
            for line in os.read(reader, 1 << 16).decode(errors="replace").splitlines():
                self._tell(News(line=line))

        asyncio.get_running_loop().add_reader(reader, relay)

    async def _dismiss_orphans(self) -> None:
        """Their trials would hold the devices until their patience ran out."""
        for token in self._orders.orphans:
            for path in arrival.SOCKETS.glob(arrival.socket_path(f"{token}-*").name):
                with contextlib.suppress(OSError):
                    link = Link(await asyncio.open_connection(sock=arrival.reach(path)), lambda note: None)
                    link.tell(Orders(Wish.ABORT))
                    await link.run()


if __name__ == "__main__":
    asyncio.new_event_loop().run_until_complete(Resident().run(socket.socket(fileno=int(sys.argv[1]))))
    os._exit(0)
