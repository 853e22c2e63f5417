"""Starting an attempt's processes: forked under a keeper, or reused."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from hpod.model.errors import HpodError
from hpod.model.exits import describe_exit
from hpod.runtime import protocol
from hpod.worker.link import Closed, Link
from hpod.worker.scratch import Scratch, remove

_SERVER_IDLE_S = 60.0
_RESIDENT_IDLE_S = 5.0
_SPARE_DELAY_S = 0.05
_MOST_SPARES = 16


class LaunchError(HpodError):
    def __init__(self, code: int | None, output: str = "") -> None:
        super().__init__(
            f"the process that starts trials {'was lost' if code is None else describe_exit(code)}"
        )
        self.code = code
        self.output = output


@dataclass(frozen=True)
class Recipe:
    """What is fixed once a process has imported its libraries."""

    env: tuple[tuple[str, str], ...]
    preload: tuple[str, ...]
    python: str | None = None  # None: the worker's

    @functools.cached_property
    def threads(self) -> int | None:
        written = dict(self.env).get("OMP_NUM_THREADS", "")
        return int(written) if written.isdecimal() else None


class KeeperLost:
    """Nothing more will be heard of any rank."""


Event = protocol.FromTrial | protocol.Exited | Closed | KeeperLost


@dataclass
class Processes:
    """One per rank. `heard` gets each event with the rank that it is about."""

    links: list[Link[protocol.ToTrial, protocol.FromTrial]] = field(default_factory=list)
    pids: list[int] = field(default_factory=list)
    signal: Callable[[int], None] = lambda number: None
    heard: Callable[[int, Event], None] = lambda rank, message: None
    resident: Path | None = None  # where a reused one keeps its code
    alive: bool = True

    def connect(self, rank: int, connection: socket.socket) -> None:
        self.links.append(Link(connection, protocol.FACING_TRIAL, lambda message: self.heard(rank, message)))


class Launcher(Protocol):
    #: False where trials run in this very process, which can be neither timed out nor multiplied.
    isolates: bool

    def warm(self, recipe: Recipe) -> None:
        """Get ready for trials that will soon come."""

    def fork_ahead(self, recipe: Recipe, within_s: float) -> None:
        """Have a fresh process waiting for the next trial, which is expected `within_s`."""

    async def start(self, recipe: Recipe, ranks: int, reuse: Hashable | None) -> Processes:
        """An idle process that was released under the same `reuse` is taken instead of a new one."""

    def release(self, processes: Processes, reuse: Hashable | None) -> None: ...

    def trim(self, wanted: bool) -> None:
        """End what has long been idle."""

    async def close(self) -> None: ...


class _Keeper:
    def __init__(self, server: _Server, connection: socket.socket) -> None:
        self.link = Link(connection, protocol.FACING_KEEPER, self._hear)
        self._server = server
        self._processes: Processes | None = None
        self._forked: asyncio.Future[None] | None = None
        self._living = 0

    async def fork(self, ranks: int, warm: bool = False) -> Processes:
        self._processes = processes = Processes()
        processes.signal = lambda number: self.link.offer(protocol.Kill(number)) if processes.alive else None
        self._forked = asyncio.get_running_loop().create_future()
        self._living = ranks
        pairs = [socket.socketpair() for _ in range(ranks)]
        self.link.send(protocol.Fork(ranks, warm), files=[theirs.fileno() for _, theirs in pairs])
        for rank, (ours, theirs) in enumerate(pairs):
            processes.connect(rank, ours)
            theirs.close()
        await self._forked
        return processes

    def _hear(self, message: protocol.FromKeeper | Closed) -> None:
        processes = self._processes
        forked = self._forked
        if processes is None or forked is None:
            return
        if isinstance(message, protocol.Forked):
            processes.pids = message.pids
        elif isinstance(message, protocol.Exited):
            self._living -= 1
            processes.links[message.rank].read_all()
            processes.alive = self._living > 0
            processes.heard(message.rank, message)
        else:
            for link in processes.links:
                link.read_all()
            processes.alive = False
            processes.heard(0, KeeperLost())
        if not forked.done():
            forked.set_result(None)
        if not processes.alive:
            for link in processes.links:
                link.close()
            self._processes = None
            self._server.idle.append(self)


class _Server:
    def __init__(self, recipe: Recipe, folder: Path) -> None:
        self.idle: list[_Keeper] = []
        self.keepers: list[_Keeper] = []
        self.spares: list[Processes] = []  # forked ahead, and not yet given a job
        self.used = time.monotonic()
        self._answered = asyncio.Event()
        self._log = folder / "log"
        folder.mkdir()
        ours, theirs = socket.socketpair()
        with theirs, self._log.open("wb") as output:
            self.process = subprocess.Popen(
                [
                    recipe.python or sys.executable,
                    "-m",
                    "hpod.runtime",
                    str(theirs.fileno()),
                    *recipe.preload,
                ],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                env=dict(recipe.env),
                cwd=folder,
                start_new_session=True,
            )
        self.link = Link(ours, protocol.FACING_SERVER, lambda message: self._answered.set())

    async def _keeper(self) -> _Keeper:
        self.used = time.monotonic()
        await self._answered.wait()
        self.keepers = [each for each in self.keepers if not each.link.closed]
        while self.idle:
            if not (keeper := self.idle.pop()).link.closed:
                return keeper
        if self.link.closed:
            while self.process.poll() is None and time.monotonic() - self.used < 1:
                await asyncio.sleep(0.01)
            raise LaunchError(self.process.poll(), self._log.read_text(errors="replace")[-4000:])
        ours, theirs = socket.socketpair()
        with theirs:
            self.link.send(protocol.NewKeeper(), files=[theirs.fileno()])
        self.keepers.append(_Keeper(self, ours))
        return self.keepers[-1]

    async def fork(self, ranks: int) -> Processes:
        while ranks == 1 and self.spares:
            if (spare := self.spares.pop(0)).alive:
                self.used = time.monotonic()
                return spare
        return await (await self._keeper()).fork(ranks)

    async def fork_spare(self, unhurried: bool) -> None:
        """Given time, it keeps out of the way of the trials that are starting, and warms the process up."""
        await asyncio.sleep(_SPARE_DELAY_S if unhurried else 0)
        if len(self.spares) < _MOST_SPARES and not self.link.closed:
            with contextlib.suppress(LaunchError, OSError):  # the trial that needs it will meet the same
                self.spares.append(await (await self._keeper()).fork(1, warm=unhurried))

    def end_spares(self) -> None:
        while self.spares:
            self.spares.pop().signal(signal.SIGKILL)

    @property
    def busy(self) -> bool:
        return any(not each.link.closed and each not in self.idle for each in self.keepers)

    def close(self) -> None:
        self.link.close()
        for keeper in self.keepers:
            keeper.link.close()
        if not self._answered.is_set():  # it is still importing, and has started nothing
            self.process.kill()
            self._answered.set()


class ForkLauncher:
    isolates = True

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._servers: dict[Recipe, _Server] = {}
        self._retired: list[_Server] = []
        self._residents: list[tuple[Hashable, float, Processes]] = []
        self._forking: set[asyncio.Future[None]] = set()

    def warm(self, recipe: Recipe) -> None:
        server = self._servers.get(recipe)
        if server is None or server.link.closed:
            if server:
                server.end_spares()
                self._retired.append(server)
            self._servers[recipe] = _Server(recipe, self._scratch.new_path("server"))

    def fork_ahead(self, recipe: Recipe, within_s: float) -> None:
        if server := self._servers.get(recipe):
            task = asyncio.ensure_future(server.fork_spare(unhurried=within_s > 2 * _SPARE_DELAY_S))
            self._forking.add(task)
            task.add_done_callback(self._forking.discard)

    async def start(self, recipe: Recipe, ranks: int, reuse: Hashable | None) -> Processes:
        for entry in reversed(self._residents):
            if entry[0] == reuse and entry[2].alive:
                self._residents.remove(entry)
                return entry[2]
        self._evict(idle_s=0)  # they may hold the memory of the devices that this trial is getting
        self.warm(recipe)
        processes = await self._servers[recipe].fork(ranks)
        if not processes.pids:
            raise LaunchError(None)
        processes.resident = None if reuse is None else self._scratch.new_path("resident")
        return processes

    def release(self, processes: Processes, reuse: Hashable | None) -> None:
        processes.heard = lambda rank, message: None
        if reuse is not None and processes.alive:
            self._residents.append((reuse, time.monotonic(), processes))
        else:
            self._end(processes)

    def trim(self, wanted: bool) -> None:
        self._evict(_RESIDENT_IDLE_S)
        for server in self._servers.values():
            if time.monotonic() - server.used > _RESIDENT_IDLE_S:
                server.end_spares()
        newest = max(self._servers.values(), key=lambda each: each.used, default=None)
        for recipe, server in list(self._servers.items()):
            if time.monotonic() - server.used > _SERVER_IDLE_S and not (
                server.busy or (wanted and server is newest)
            ):
                self._retired.append(self._servers.pop(recipe))
        for server in [each for each in self._retired if not each.busy]:
            server.close()
            if server.process.poll() is not None:
                self._retired.remove(server)

    async def close(self) -> None:
        servers = [*self._servers.values(), *self._retired]
        deadline = time.monotonic() + 5
        for task in self._forking:
            task.cancel()
        for server in servers:
            server.close()
        while any(each.process.poll() is None for each in servers) and time.monotonic() < deadline:
            await asyncio.sleep(0.005)

    def _evict(self, idle_s: float) -> None:
        for entry in [each for each in self._residents if time.monotonic() - each[1] >= idle_s]:
            self._residents.remove(entry)
            self._end(entry[2])

    def _end(self, processes: Processes) -> None:
        processes.signal(signal.SIGKILL)
        if processes.resident:
            remove(processes.resident)
