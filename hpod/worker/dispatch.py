"""Choosing what to claim: by fit, priority and fair share."""

from __future__ import annotations

import collections
import time
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from hpod.devices.discovery import read_use
from hpod.devices.machine import Use
from hpod.devices.placement import Placement, Refusal, Request, place
from hpod.model.messages import Work
from hpod.store.revisions import TooNewError
from hpod.worker.attempt import Attempt
from hpod.worker.context import Context
from hpod.worker.local_experiment import LocalExperiment
from hpod.worker.local_revision import LocalRevision
from hpod.worker.roster import Roster
from hpod.worker.workload import weight

#: How long a worker that an experiment has just freed is kept for its next trial, which is on its way.
EXPECTED_S = 2.0
_MOST_CLAIMED = 256
_CLAIMED_FOR_S = 0.4  # short trials are claimed this far ahead
_READING_S = 0.2


class _Share(NamedTuple):
    """What an experiment has of this machine, by `weight`."""

    held: float  # now
    used: float  # so far, times seconds


class Dispatcher:
    def __init__(
        self,
        context: Context,
        roster: Roster,
        running: Collection[Attempt],
        start: Callable[[LocalExperiment, LocalRevision, Work, Placement], None],
    ) -> None:
        self._context = context
        self._roster = roster
        self._running = running
        self._start = start
        self._reading: tuple[float, dict[str, Use]] = (-_READING_S, {})
        self.holding_back = False  # a worker is being kept for work that is expected
        self.reserved: list[Placement] = []  # for the work that running trials are making room for

    async def start_one(self, identity: str) -> bool:
        """False if nothing can start now."""
        self.holding_back = False
        owed: list[LocalExperiment] = []  # they do not fit yet, and must not be starved by smaller trials
        use = await self.use()
        candidates = [each for each in self._roster if each.eligibility.takes_trials]
        shares = self._shares() if len(candidates) > 1 else {}
        if shares:
            candidates.sort(key=lambda each: (-each.record.priority, shares[each.id]))
        for experiment in candidates:
            await self._roster.join(experiment, identity)
            if any(self._goes_before(other, experiment, shares) for other in owed):
                experiment.eligibility.refusal = "its workers are being kept for another experiment's trial"
            elif await self._try(experiment, identity, use):
                return True
            elif len(candidates) > 1 and await self._is_owed(experiment, identity, use):
                owed.append(experiment)
        return False

    async def use(self) -> dict[str, Use]:
        machine = self._context.layout.machine
        if machine.backend == "cuda" and time.monotonic() - self._reading[0] > _READING_S:
            self._reading = (time.monotonic(), await self._context.contact.call(read_use, machine))
        return self._reading[1]

    def forget_reading(self) -> None:
        """A trial has ended, and what it held is free."""
        self._reading = (-float("inf"), self._reading[1])

    async def hand_back(self, everything: bool = False) -> None:
        for experiment in self._roster:
            if everything or experiment.claims.is_stale or not experiment.eligibility.takes_trials:
                await experiment.claims.hand_back(experiment.record.pool)

    async def release_doubtful(self) -> None:
        if tokens := list(self._roster.doubtful):
            await self._context.contact.call(self._context.contact.store.work.release_claims, tokens)

    async def _try(self, experiment: LocalExperiment, identity: str, use: dict[str, Use]) -> bool:
        claims = experiment.claims
        if not claims and not await self._claim(experiment, identity, use):
            return False
        work = claims.first()
        revision = await self.revision(experiment, work, identity)
        if revision is None:
            await claims.hand_back(experiment.record.pool)
            return False
        found = self._place(revision.request(work), use)
        if isinstance(found, Refusal):
            if work.alone or work.solo or not experiment.workload.open_attempts:
                await claims.hand_back(experiment.record.pool)
            return False
        claims.start_first()
        experiment.eligibility.refusal = None
        self._start(experiment, revision, work, found)
        if claims.may_have_work and not claims.is_asking and 0 < len(claims) < _ahead(experiment) // 2:
            claims.ask(identity, _ahead(experiment))  # so that no worker waits for the reply
        return True

    async def _claim(self, experiment: LocalExperiment, identity: str, use: dict[str, Use]) -> bool:
        """Whether it has work in hand afterwards."""
        claims = experiment.claims
        await claims.receive()
        if claims:
            return True
        if not claims.may_have_work:
            experiment.eligibility.refusal = None
            return False
        if claims.head and (claims.head.alone or claims.head.solo):  # another may have taken it since
            claims.head = await claims.peek(identity)
        found = self._place(experiment.revision.request(claims.head), use)
        if isinstance(found, Refusal):
            experiment.eligibility.refusal = f"a trial {found.reason}"
            return False
        claims.ask(identity, _ahead(experiment) or self._room(found, use))
        await claims.receive()
        return bool(claims)

    async def revision(self, experiment: LocalExperiment, work: Work, identity: str) -> LocalRevision | None:
        """None if this supervisor is unfit. Work may name a revision before the experiment's record does."""
        is_newer = work.revision > experiment.revision.number
        try:
            revision = await self._roster.revision(experiment, work.revision)
        except TooNewError as error:
            experiment.eligibility.unfit = str(error)
            return None
        if is_newer:
            self._roster.reconsider(experiment, identity)
        elif not revision.is_ready:  # it was ordered just before an update
            self._roster.build(experiment, revision)
        return revision if revision.is_ready and not experiment.eligibility.unfit else None

    def place(self, held: Sequence[Placement], request: Request, use: dict[str, Use]) -> Placement | Refusal:
        return place(self._context.layout, held, request, use)

    def _held(self) -> list[Placement]:
        return [*(each.placement for each in self._running), *self.reserved]

    def _place(self, request: Request, use: dict[str, Use]) -> Placement | Refusal:
        return self.place(self._held(), request, use)

    def _room(self, first: Placement, use: dict[str, Use]) -> int:
        """One experiment's share of the trials that could start now."""
        held = [*self._held(), first]
        room = 1
        while room < _MOST_CLAIMED and isinstance(
            more := place(self._context.layout, held, first.request, use), Placement
        ):
            held.append(more)
            room += 1
        return max(1, room // max(1, sum(each.eligibility.wanted for each in self._roster)))

    async def _is_owed(self, experiment: LocalExperiment, identity: str, use: dict[str, Use]) -> bool:
        claims = experiment.claims
        if not claims and not claims.may_have_work:
            expected = time.monotonic() - experiment.workload.freed < EXPECTED_S
            self.holding_back |= expected
            return expected
        # If its own trials or other people's processes are what is in the way, waiting would gain nothing.
        own = [each.placement for each in self._running if each.experiment is experiment]
        request = experiment.revision.request(claims.head)
        idle = use if len(own) == len(self._running) else {}
        if not (request.alone or request.solo) and isinstance(
            place(self._context.layout, own, request, idle), Refusal
        ):
            return False
        return await claims.has_work(identity)

    def _shares(self) -> dict[str, _Share]:
        held: dict[str, float] = collections.defaultdict(float)
        used = {each.id: each.workload.used for each in self._roster}
        now = time.monotonic()
        for attempt in self._running:
            held[attempt.experiment.id] += (share := weight(attempt.placement))
            used[attempt.experiment.id] += share * (now - attempt.began)
        return {each: _Share(round(held[each], 6), used[each]) for each in used}

    def _goes_before(self, owed: LocalExperiment, other: LocalExperiment, shares: dict[str, _Share]) -> bool:
        solo = owed.claims.head is not None and owed.claims.head.solo
        if not solo and self._uses_devices(owed) != self._uses_devices(other):
            return False
        return owed.record.priority > other.record.priority or shares[owed.id].used <= shares[other.id].used

    def _uses_devices(self, experiment: LocalExperiment) -> bool:
        return bool(self._context.layout.devices) and experiment.revision.settings.resources.gpus != 0


def _ahead(experiment: LocalExperiment) -> int:
    """How many trials to claim at once if they are short, and otherwise 0."""
    attempt_s = experiment.workload.attempt_s
    if attempt_s is None or attempt_s >= _CLAIMED_FOR_S or experiment.joined is None:
        return 0
    return min(_MOST_CLAIMED, int(len(experiment.joined.workers) * _CLAIMED_FOR_S / max(attempt_s, 1e-4)))
