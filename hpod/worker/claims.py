"""One experiment's work that this supervisor has claimed and not started, and what it knows of the rest."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import logging
import secrets
import socket
import time
from dataclasses import dataclass

from hpod.model import codec
from hpod.model.errors import HpodError
from hpod.model.messages import Ended, Started, Warned, Work
from hpod.model.states import Outcome
from hpod.store import bell
from hpod.store.queues import Letter, kind_of
from hpod.store.work import Garbled, work_id
from hpod.worker.context import Context

log = logging.getLogger(__name__)

_STALE_S = 1.0
_PEEK_S = 1.0  # how long a queue that was seen to hold work is believed to


@dataclass(frozen=True)
class _Claim:
    work: Work
    token: str
    time: float  # on the monotonic clock


@dataclass(frozen=True)
class _Request:
    """A claim on its way."""

    reply: asyncio.Future[list[Work | Garbled]]
    identity: str
    token: str
    time: float


class Claims:
    def __init__(self, context: Context, experiment: str, doubtful: collections.deque[str]) -> None:
        """`doubtful` collects the tokens of claims whose reply never came."""
        self.may_have_work = True
        self.head: Work | None = None  # the latest seen, as a guide to what the next will ask for
        self._context = context
        self._experiment = experiment
        self._doubtful = doubtful
        self._held: collections.deque[_Claim] = collections.deque()
        self._request: _Request | None = None
        self._peeked = -float("inf")

    def __len__(self) -> int:
        return len(self._held)

    @property
    def is_asking(self) -> bool:
        return self._request is not None

    @property
    def is_stale(self) -> bool:
        """Others could have started by now what it holds."""
        oldest = self._held[0] if self._held else self._request
        return oldest is not None and time.monotonic() - oldest.time > _STALE_S

    def first(self) -> Work:
        self.head = self._held[0].work
        return self.head

    def start_first(self) -> None:
        work = self._held.popleft().work
        if work.alone or work.solo:
            self.head = None

    def ask(self, identity: str, limit: int) -> None:
        contact = self._context.contact
        token = secrets.token_hex(8)
        self.may_have_work = False  # before the claim, so that a ring during it is not forgotten
        reply = contact.call(contact.store.work.claim, self._experiment, identity, token, limit)
        self._request = _Request(reply, identity, token, time.monotonic())

    async def receive(self) -> None:
        if (request := self._request) is None:
            return
        self._request = None
        try:
            claimed = await request.reply
        except HpodError:
            self._doubtful.append(request.token)
            raise
        self.may_have_work |= bool(claimed)
        for each in claimed:
            if isinstance(each, Garbled):
                self._give_up(each, request.identity)
            else:
                self._held.append(_Claim(each, request.token, time.monotonic()))

    async def peek(self, identity: str) -> Work | None:
        contact = self._context.contact
        return await contact.call(contact.store.work.peek, self._experiment, identity)

    async def has_work(self, identity: str) -> bool:
        if not self._held and time.monotonic() - self._peeked > _PEEK_S:
            self.may_have_work = False
            self._peeked = time.monotonic()
            is_waiting = await self.peek(identity) is not None
            self.may_have_work |= is_waiting
        return bool(self._held) or self.may_have_work

    async def hand_back(self, pool: str) -> None:
        contact = self._context.contact
        with contextlib.suppress(HpodError):  # it is released as doubtful
            await self.receive()
        while self._held:
            token = self._held[0].token
            ids = [work_id(self._experiment, each.work) for each in self._held if each.token == token]
            self._held = collections.deque(each for each in self._held if each.token != token)
            await contact.insist(contact.store.work.hand_back, ids, token)
            await contact.call(contact.store.bell.ring, [bell.pool_topic(pool)], f"work:{self._experiment}")

    def forget(self) -> None:
        """The driver frees what a dead identity holds."""
        self._held.clear()
        self._request = None
        self.may_have_work = True

    def _give_up(self, garbled: Garbled, identity: str) -> None:
        """A lost attempt costs no retry, and the driver writes the message anew."""
        host = socket.gethostname()
        reason = f"its work message could not be read on {host}: {garbled.why}"
        warning = f"A work message could not be read on {host}. If that recurs, upgrade hpod there."
        log.warning("Trial %d: %s", garbled.trial, reason)
        bodies = (
            Started(time.time(), identity, host),
            Warned(warning),
            Ended(time.time(), Outcome.LOST, reason),
        )
        for sequence, body in enumerate(bodies):
            place = (self._experiment, garbled.trial, garbled.ticket, sequence)
            self._context.spool.put(Letter(*place, identity, kind_of(body), codec.pack(body)), urgent=True)
