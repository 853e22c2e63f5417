"""Making room for the experiments that have `preempt: true`.

A trial steps aside only for work that this supervisor has claimed. So however many machines see the same
queue, no more of their trials leave than there is work for.
"""

from __future__ import annotations

import functools
import logging
import math
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

from hpod.devices.machine import Use
from hpod.devices.placement import Placement, Request
from hpod.devices.room import use_without, ways_to_make_room
from hpod.model.messages import Work
from hpod.worker.attempt import Attempt
from hpod.worker.claims import Claims
from hpod.worker.context import Context
from hpod.worker.dispatch import Dispatcher
from hpod.worker.local_experiment import LocalExperiment
from hpod.worker.local_revision import LocalRevision
from hpod.worker.roster import Roster
from hpod.worker.workload import weight

log = logging.getLogger(__name__)

_LOOK_S = 0.5  # between looks at a queue
_PATIENCE_S = 2.5  # longer than a poll, so that a free worker on any machine gets the work first


@dataclass
class _Queue:
    """What this supervisor has seen of an urgent experiment's work."""

    head: Work | None = None
    looked: float = -math.inf
    waiting_since: float = math.inf


@dataclass
class _Reservation:
    """Claimed work, and the place that it gets when these attempts have left."""

    experiment: LocalExperiment
    revision: LocalRevision
    claims: Claims
    placement: Placement
    leaving: set[Attempt]


class Preemption:
    def __init__(
        self,
        context: Context,
        roster: Roster,
        running: Collection[Attempt],
        dispatcher: Dispatcher,
        start: Callable[[LocalExperiment, LocalRevision, Work, Placement], None],
        stir: Callable[[], None],
    ) -> None:
        self._context = context
        self._roster = roster
        self._running = running
        self._dispatcher = dispatcher
        self._start = start
        self._stir = stir
        self._queues: dict[str, _Queue] = {}  # by experiment
        self._reservations: list[_Reservation] = []
        self._displaced: dict[str, str] = {}  # by experiment, the one that its trials last made room for

    @property
    def is_busy(self) -> bool:
        return bool(self._queues or self._reservations)

    async def start_reserved(self) -> None:
        """Before any other work is considered."""
        for reservation in list(self._reservations):
            experiment = reservation.experiment
            if not experiment.eligibility.takes_trials:
                await self._cancel(reservation)
                continue
            use = await self._dispatcher.use()
            reservation.leaving &= set(self._running)
            held = [each.placement for each in self._running]
            held += [each.placement for each in self._reservations if each is not reservation]
            found = self._dispatcher.place(held, reservation.placement.request, use)
            if isinstance(found, Placement):
                self._drop(reservation)
                self._start(experiment, reservation.revision, reservation.claims.first(), found)
            elif not reservation.leaving or not all(map(_will_leave, reservation.leaving)):
                await self._cancel(reservation)

    async def make_room(self, identity: str) -> None:
        """After all that fits has been started."""
        offering = [each for each in self._running if each.aside.is_offering]  # later ones get the next turn
        notes: dict[str, str] = {}
        urgent = sorted(filter(self._may_preempt, self._roster), key=lambda each: -each.record.priority)
        self._queues = {each.id: self._queues.get(each.id, _Queue()) for each in urgent}
        for experiment in urgent:
            if work := await self._long_waiting(experiment, identity):
                notes[experiment.id] = await self._seek_room(experiment, work, identity)
        for reservation in self._reservations:
            record = reservation.experiment.record
            for attempt in reservation.leaving:
                attempt.aside.accept(f"it stepped aside for {record.name}, which has a higher priority")
                attempt.aside.ask(self._stir)
                self._displaced[attempt.experiment.id] = record.id
            notes[record.id] = f"it waits for {_named(reservation.leaving, 'and')} to save and step aside"
        for attempt in offering:
            attempt.aside.decline()
        self._explain(notes)

    async def hand_back(self) -> None:
        for reservation in list(self._reservations):
            await self._cancel(reservation)

    def forget(self) -> None:
        """The driver frees what a dead identity holds."""
        for reservation in list(self._reservations):
            self._drop(reservation)

    def _may_preempt(self, experiment: LocalExperiment) -> bool:
        is_ready = experiment.eligibility.takes_trials and experiment.joined is not None
        return is_ready and experiment.revision.settings.preempt and bool(self._outranked(experiment))

    def _outranked(self, experiment: LocalExperiment) -> list[Attempt]:
        """Without those whose places are spoken for."""
        leaving = self._leaving()
        lower = (each for each in self._running if _priority(each) < experiment.record.priority)
        return [each for each in lower if each not in leaving]

    def _leaving(self) -> set[Attempt]:
        told = {each for each in self._running if each.aside.reason}
        return told.union(*(each.leaving for each in self._reservations))

    async def _long_waiting(self, experiment: LocalExperiment, identity: str) -> Work | None:
        queue = self._queues[experiment.id]
        if (now := time.monotonic()) - queue.looked >= _LOOK_S:
            queue.head = await experiment.claims.peek(identity)
            queue.looked = now
            queue.waiting_since = min(queue.waiting_since, now) if queue.head else math.inf
        return queue.head if queue.looked - queue.waiting_since >= _PATIENCE_S else None

    async def _seek_room(self, experiment: LocalExperiment, work: Work, identity: str) -> str:
        """Returns what the experiment waits for, if that is a trial of lower priority."""
        request = experiment.revision.request(work)
        while True:
            use = await self._dispatcher.use()
            ways = self._ways(experiment, request, use, _can_leave)
            asked = set().union(*ways)
            if not any(each.aside.is_offering for each in asked):
                break
            if not await self._reserve(experiment, identity):
                self._queues[experiment.id] = _Queue()
                return ""
        for attempt in asked:
            attempt.aside.ask(self._stir)
        if ways:
            return f"it waits for {_named(asked, 'or' if len(ways) > 1 else 'and')} to save and step aside"
        in_the_way = set().union(*self._ways(experiment, request, use, lambda _: True))
        stuck = [each for each in in_the_way if not _can_leave(each)]
        if not stuck:
            return ""
        verb = "is" if len(stuck) == 1 else "are"
        return f"{_named(stuck, 'and')} could not resume from a checkpoint, and {verb} left to finish"

    async def _reserve(self, experiment: LocalExperiment, identity: str) -> bool:
        claims = Claims(self._context, experiment.id, self._roster.doubtful)
        claims.ask(identity, 1)
        await claims.receive()
        if not claims:
            return False
        try:
            work = claims.first()
            if (revision := await self._dispatcher.revision(experiment, work, identity)) is None:
                return False
            # The work may not be the one that was seen, and trials may have ended meanwhile.
            use = await self._dispatcher.use()
            request = revision.request(work)
            for leaving in self._ways(experiment, request, use, _can_leave):
                placement = self._place_without(request, use, leaving)
                if placement and any(each.aside.is_offering for each in leaving):
                    self._reservations.append(_Reservation(experiment, revision, claims, placement, leaving))
                    self._dispatcher.reserved.append(placement)
                    log.info(
                        "Asking %s to step aside for %s.", _named(leaving, "and"), experiment.record.name
                    )
                    return True
            return False
        finally:
            if all(each.claims is not claims for each in self._reservations):
                await claims.hand_back(experiment.record.pool)

    def _ways(
        self,
        experiment: LocalExperiment,
        request: Request,
        use: dict[str, Use],
        may_leave: Callable[[Attempt], bool],
    ) -> list[set[Attempt]]:
        place_without = functools.partial(self._place_without, request, use)
        if place_without(set()):
            return []
        return ways_to_make_room(
            {each: _priority(each) for each in self._outranked(experiment) if may_leave(each)},
            lambda each: weight(each.placement),
            lambda leaving: place_without(leaving) is not None,
        )

    def _place_without(self, request: Request, use: dict[str, Use], more: set[Attempt]) -> Placement | None:
        leaving = self._leaving() | more
        staying = [each.placement for each in self._running if each not in leaving]
        expected = use_without(use, staying, [each.placement for each in self._running if each in leaving])
        found = self._dispatcher.place([*staying, *self._dispatcher.reserved], request, expected)
        return found if isinstance(found, Placement) else None

    async def _cancel(self, reservation: _Reservation) -> None:
        self._drop(reservation)
        await reservation.claims.hand_back(reservation.experiment.record.pool)

    def _drop(self, reservation: _Reservation) -> None:
        self._reservations.remove(reservation)
        self._dispatcher.reserved.remove(reservation.placement)

    def _explain(self, notes: dict[str, str]) -> None:
        holders = [each.experiment for each in self._running] + [
            each.experiment for each in self._reservations
        ]
        names = {each.id: each.record.name for each in holders}
        self._displaced = {lower: urgent for lower, urgent in self._displaced.items() if urgent in names}
        for experiment in self._roster:
            urgent = self._displaced.get(experiment.id)
            displaced = (
                urgent and f"its trials stepped aside for {names[urgent]}, which has a higher priority"
            )
            experiment.eligibility.preemption = notes.get(experiment.id) or displaced


def _priority(attempt: Attempt) -> float:
    return attempt.experiment.record.priority


def _can_leave(attempt: Attempt) -> bool:
    return attempt.can_step_aside


def _will_leave(attempt: Attempt) -> bool:
    return attempt.aside.reason is not None or _can_leave(attempt)


def _named(attempts: Collection[Attempt], conjunction: str) -> str:
    """Such as `trial 0 or 3 of digits`."""
    numbers: dict[str, list[str]] = {}
    for attempt in sorted(attempts, key=lambda each: (each.experiment.record.name, each.work.trial)):
        numbers.setdefault(attempt.experiment.record.name, []).append(str(attempt.work.trial))
    parts = []
    for name, (*first, last) in numbers.items():
        noun = "trials" if first and conjunction == "and" else "trial"
        listed = f"{', '.join(first)} {conjunction} {last}" if first else last
        parts.append(f"{noun} {listed} of {name}")
    return f" {conjunction} ".join(parts)
