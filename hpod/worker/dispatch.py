"""Choosing what to claim: by fit, priority and fair share."""

from __future__ import annotations

import collections
import contextlib
import secrets
import time
from collections.abc import Callable, Collection
from typing import NamedTuple

from hpod.devices.discovery import read_use
from hpod.devices.machine import Use
from hpod.devices.placement import Placement, Refusal, Request, place
from hpod.model.errors import HpodError
from hpod.model.messages import Work
from hpod.store import bell
from hpod.store.work import work_id
from hpod.worker.attempt import Attempt, Site
from hpod.worker.roster import Roster
from hpod.worker.served import Claim, Claiming, LocalRevision, Served

#: How long a worker that an experiment has just freed is kept for its next trial, which is on its way.
EXPECTED_S = 2.0
_MOST_CLAIMED = 256
_CLAIMED_FOR_S = 0.4  # short trials are claimed this far ahead
_STALE_CLAIM_S = 1.0
_READING_S = 0.2
_PEEK_S = 1.0  # how long a queue that was seen to hold work is believed to


class _Share(NamedTuple):
    """What an experiment has of this machine, by `weight`."""

    held: float  # now
    used: float  # so far, times seconds


class Dispatcher:
    def __init__(
        self,
        site: Site,
        roster: Roster,
        running: Collection[Attempt],
        start: Callable[[Served, LocalRevision, Work, Placement], None],
    ) -> None:
        self._site = site
        self._roster = roster
        self._running = running
        self._start = start
        self._doubtful: collections.deque[str] = collections.deque(maxlen=200)
        self._reading: tuple[float, dict[str, Use]] = (-_READING_S, {})
        self.holding_back = False  # a worker is being kept for work that is expected

    async def start_one(self, identity: str) -> bool:
        """False if nothing can start now."""
        self.holding_back = False
        owed: list[Served] = []  # they do not fit yet, and must not be starved by smaller trials
        use = await self.use()
        candidates = [each for each in self._roster if each.wanted and not each.unfit]
        shares = self._shares() if len(candidates) > 1 else {}
        if shares:
            candidates.sort(key=lambda each: (-each.record.priority, shares[each.id]))
        for served in candidates:
            await self._roster.join(served, identity)
            if any(self._goes_before(other, served, shares) for other in owed):
                served.refusal = "its workers are being kept for another experiment's trial"
            elif await self._try(served, identity, use):
                return True
            elif len(candidates) > 1 and await self._is_owed(served, identity, use):
                owed.append(served)
        return False

    async def use(self) -> dict[str, Use]:
        machine = self._site.layout.machine
        if machine.backend == "cuda" and time.monotonic() - self._reading[0] > _READING_S:
            self._reading = (time.monotonic(), await self._site.contact.call(read_use, machine))
        return self._reading[1]

    def forget_reading(self) -> None:
        """A trial has ended, and what it held is free."""
        self._reading = (-float("inf"), self._reading[1])

    async def hand_back(self, everything: bool = False) -> None:
        for served in self._roster:
            oldest = served.claims[0] if served.claims else served.claiming
            stale = oldest and time.monotonic() - oldest.time > _STALE_CLAIM_S
            if everything or stale or not served.wanted or served.unfit:
                await self._hand_back(served)

    async def release_doubtful(self) -> None:
        """A claim whose reply never came may land at any later time."""
        if self._doubtful:
            await self._site.contact.call(self._site.contact.store.work.release_claims, list(self._doubtful))

    async def _try(self, served: Served, identity: str, use: dict[str, Use]) -> bool:
        if not served.claims and served.claiming:
            await self._receive(served)
        if not served.claims and not served.may_have_work:
            served.refusal = None
            return False
        if not served.claims:
            head = served.head
            if head and (head.alone or head.solo):  # another supervisor may have taken it since
                head = served.head = await self._peek(served, identity)
            found = self._place(served.version.request(head), use)
            if isinstance(found, Refusal):
                served.refusal = f"a trial {found.reason}"
                return False
            self._claim(served, identity, _ahead(served) or self._room(served, found, use))
            await self._receive(served)
            if not served.claims:
                return False
        work = served.head = served.claims[0].work
        version = await self._roster.version(served, work.revision)
        if version.number > served.version.number:
            served.version = version
            served.unfit = self._roster.why_unfit(served, identity)
        found = self._place(version.request(work), use)
        if isinstance(found, Refusal) or served.unfit:
            if work.alone or work.solo or served.unfit or not served.attempts:
                await self._hand_back(served)
            return False
        served.claims.popleft()
        served.refusal, served.freed = None, -float("inf")
        if work.alone or work.solo:
            served.head = None
        self._start(served, version, work, found)
        if served.may_have_work and not served.claiming and 0 < len(served.claims) < _ahead(served) // 2:
            self._claim(served, identity, _ahead(served))  # so that no worker waits for the reply
        return True

    def _place(self, request: Request, use: dict[str, Use]) -> Placement | Refusal:
        return place(self._site.layout, [each.placement for each in self._running], request, use)

    def _room(self, served: Served, first: Placement, use: dict[str, Use]) -> int:
        """Its share of the trials that could start now."""
        held, room = [*(each.placement for each in self._running), first], 1
        while room < _MOST_CLAIMED and isinstance(
            more := place(self._site.layout, held, first.request, use), Placement
        ):
            held.append(more)
            room += 1
        return max(1, room // max(1, sum(each.wanted for each in self._roster)))

    def _claim(self, served: Served, identity: str, limit: int) -> None:
        contact, token = self._site.contact, secrets.token_hex(8)
        served.may_have_work = False  # before the claim, so that a ring during it is not forgotten
        reply = contact.call(contact.store.work.claim, served.id, identity, token, limit)
        served.claiming = Claiming(reply, token, time.monotonic())

    async def _receive(self, served: Served) -> None:
        if (claiming := served.claiming) is None:
            return
        served.claiming = None
        try:
            claimed = await claiming.reply
        except HpodError:
            self._doubtful.append(claiming.token)
            raise
        served.may_have_work |= bool(claimed)
        served.claims += [Claim(each, claiming.token, time.monotonic()) for each in claimed]

    async def _peek(self, served: Served, identity: str) -> Work | None:
        return await self._site.contact.call(self._site.contact.store.work.peek, served.id, identity)

    async def _hand_back(self, served: Served) -> None:
        store = self._site.contact.store
        with contextlib.suppress(HpodError):  # it is released as doubtful
            await self._receive(served)
        while served.claims:
            token = served.claims[0].token
            ids = [work_id(served.id, each.work) for each in served.claims if each.token == token]
            served.claims = collections.deque(each for each in served.claims if each.token != token)
            await self._site.contact.insist(store.work.hand_back, ids, token)
            await self._site.contact.call(
                store.bell.ring, [bell.pool_topic(served.record.pool)], f"work:{served.id}"
            )

    async def _is_owed(self, served: Served, identity: str, use: dict[str, Use]) -> bool:
        if not served.claims and not served.may_have_work:
            expected = time.monotonic() - served.freed < EXPECTED_S
            self.holding_back |= expected
            return expected
        # If its own trials or other people's processes are what is in the way, waiting would gain nothing.
        own = [each.placement for each in self._running if each.served is served]
        request = served.version.request(served.head)
        idle = use if len(own) == len(self._running) else {}
        if not (request.alone or request.solo) and isinstance(
            place(self._site.layout, own, request, idle), Refusal
        ):
            return False
        if not served.claims and time.monotonic() - served.peeked > _PEEK_S:
            served.may_have_work, served.peeked = False, time.monotonic()
            served.may_have_work |= await self._peek(served, identity) is not None
        return bool(served.claims) or served.may_have_work

    def _shares(self) -> dict[str, _Share]:
        held: dict[str, float] = collections.defaultdict(float)
        used, now = {each.id: each.used for each in self._roster}, time.monotonic()
        for attempt in self._running:
            held[attempt.served.id] += (share := weight(attempt.placement))
            used[attempt.served.id] += share * (now - attempt.began)
        return {each: _Share(round(held[each], 6), used[each]) for each in used}

    def _goes_before(self, owed: Served, other: Served, shares: dict[str, _Share]) -> bool:
        solo = owed.head is not None and owed.head.solo
        if not solo and self._uses_devices(owed) != self._uses_devices(other):
            return False
        return owed.record.priority > other.record.priority or shares[owed.id].used <= shares[other.id].used

    def _uses_devices(self, served: Served) -> bool:
        return bool(self._site.layout.devices) and served.version.settings.resources.gpus != 0


def _ahead(served: Served) -> int:
    """How many trials to claim at once if they are short, and otherwise 0."""
    if served.attempt_s is None or served.attempt_s >= _CLAIMED_FOR_S:
        return 0
    return min(_MOST_CLAIMED, int(len(served.workers) * _CLAIMED_FOR_S / max(served.attempt_s, 1e-4)))


def weight(placement: Placement) -> float:
    """How much of the machine a trial takes, for sharing it fairly."""
    return placement.share * len(placement.devices) or placement.cores or 1.0
