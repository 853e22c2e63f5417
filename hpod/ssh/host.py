"""One other machine, as the launcher sees it: log in, send what it lacks, and keep a link to its resident."""

from __future__ import annotations

import asyncio
import contextlib
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from hpod.model import codec
from hpod.model.errors import HpodError
from hpod.model.units import format_duration, format_size
from hpod.ssh import parcels
from hpod.ssh.link import Link, Streams
from hpod.ssh.login import Login, LoginError
from hpod.ssh.notes import News, Orders, Station, Wish
from hpod.ssh.parcels import Parcel

_FIRST_PAUSE_S = 0.25
_LONGEST_PAUSE_S = 8.0  # some firewalls shut out whoever connects six times in 30 s
_RETURN_S = 120.0  # sshd waits no longer for a password


@dataclass
class Shared:
    """What the hosts of one launcher have in common."""

    orders: Orders
    dial: Callable[[], Awaitable[Streams]]
    say: Callable[[str], None]
    code: Parcel
    requirements: tuple[str, ...]
    terminal: asyncio.Lock = field(default_factory=asyncio.Lock)  # held while ssh may ask the user
    asking: Login | None = None  # the one that holds it
    packed: dict[str, asyncio.Future[bytes]] = field(default_factory=dict)

    async def pack(self, parcel: Parcel) -> bytes:
        if parcel.name not in self.packed:
            self.packed[parcel.name] = asyncio.ensure_future(parcel.pack())
        return await asyncio.shield(self.packed[parcel.name])


class Host:
    def __init__(self, name: str, session: str, shared: Shared) -> None:
        self.name = name
        self.station: Station | None = None
        self.error: str | None = None
        self.greeted = False  # its first login is over
        self._session = session
        self._shared = shared
        self._link: Link | None = None
        self._has_resident = False
        self._lost = False
        self._ended = False
        self._task = asyncio.ensure_future(self._run())

    @property
    def done(self) -> bool:
        return self._task.done()

    def pass_on_orders(self) -> None:
        if self._link:
            self._link.tell(self._shared.orders)
        elif not self._has_resident:
            self._task.cancel()

    async def abandon(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    def _say(self, text: str) -> None:
        self._shared.say(f"{self.name}: {text}")

    async def _run(self) -> None:
        try:
            await self._visit(may_ask=True)
            await self._keep_returning()
        except Exception as error:
            self.error = str(error) if isinstance(error, (HpodError, OSError)) else repr(error)
        finally:
            self.greeted = True
            if self._has_resident and not self._ended:
                patience = format_duration(self._shared.orders.patience_s)
                self._say(f"It is out of reach. Its worker leaves by itself within {patience}.")

    async def _keep_returning(self) -> None:
        pause_s = _FIRST_PAUSE_S
        may_ask = False
        while not self._ended:
            if not self._lost:
                self._lost = True
                self._say("The connection is lost. Its trials train on while another is made.")
                pause_s = _FIRST_PAUSE_S
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
            is_last = self._shared.orders.wish != Wish.SERVE
            try:
                await self._visit(may_ask)
                may_ask = False
            except LoginError as error:
                if error.refused and may_ask:  # more tries might lock the account
                    raise
                if is_last and not error.refused:
                    return
                may_ask = error.refused

    async def _visit(self, may_ask: bool) -> None:
        """One login, for as long as it lasts."""
        async with contextlib.AsyncExitStack() as stack:
            async with self._shared.terminal if may_ask else contextlib.nullcontext():
                login = Login(self.name, self._say if may_ask else None)
                stack.push_async_callback(lambda: login.close(patient=self._ended))
                facts = await self._arrive(login, may_ask)
            self.greeted = True
            await self._furnish(login, facts)
            self._link = Link(login.streams, self._hear, self._shared.dial)
            self._link.tell(self._shared.orders)
            try:
                await self._link.run()
            finally:
                self._link = None
            if not self._has_resident:
                raise await login.failure()

    async def _arrive(self, login: Login, may_ask: bool) -> dict[str, Any]:
        if may_ask:
            self._shared.asking = login
        try:
            return await asyncio.wait_for(login.arrive(), _RETURN_S if self._lost else None)
        except asyncio.TimeoutError:
            raise LoginError("The login took too long.", refused=False) from None
        finally:
            if may_ask:
                self._shared.asking = None

    async def _furnish(self, login: Login, facts: dict[str, Any]) -> None:
        code = self._shared.code
        packages = parcels.packages(facts, self._shared.requirements)
        lacked = [each for each in (code, packages) if each.name not in facts["parcels"]]
        if packages in lacked and packages.name not in self._shared.packed:
            self._shared.say(f"Fetching the packages of a worker for Python {facts['python']}.")
        packed = {each.name: await self._shared.pack(each) for each in lacked}
        sizes = {name: len(content) for name, content in packed.items()}
        if packed:
            self._say(
                f"Sending hpod ({format_size(sum(sizes.values()))}), once. Trials get the packages of "
                f"{facts['interpreter']}, unless their experiment has `python` or `requirements`."
            )
        plan = {"session": self._session, "code": code.name, "packages": packages.name, "sizes": sizes}
        await login.exchange(json.dumps(plan).encode() + b"\n", *packed.values())

    def _hear(self, note: bytes) -> None:
        news = codec.decode(News, note)
        self._has_resident = True
        if self._lost:
            self._lost = False
            self._say("Connected again.")
        if news.station and self.station is None:
            for warning in news.station.warnings:
                self._say(f"warning: {warning}")
        self.station = news.station or self.station
        if news.line:
            self._say(news.line)
        if news.ended:
            self._ended = True
            self.error = news.error
            assert self._link
            self._link.cut()
