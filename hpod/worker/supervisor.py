"""The supervisor: a few loops that share one thread, one lease and the ledger of running attempts."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import logging
import math
import threading
import time
from collections.abc import Coroutine
from typing import Any

from hpod.devices.host import read_host
from hpod.devices.placement import Layout, Placement
from hpod.model.errors import BrokerAwayError, HpodError
from hpod.model.fleet import SupervisorStatus
from hpod.model.messages import Work
from hpod.model.states import Outcome
from hpod.model.units import format_duration
from hpod.runtime.attempt_end import AttemptEnd
from hpod.store import bell
from hpod.store.leases import HELD_SHARE, RENEWAL_SHARE
from hpod.store.store import Store
from hpod.worker import presence, verdicts
from hpod.worker.attempt import Attempt
from hpod.worker.contact import Contact
from hpod.worker.context import Context
from hpod.worker.dispatch import EXPECTED_S, Dispatcher
from hpod.worker.launcher import Launcher
from hpod.worker.local_experiment import LocalExperiment
from hpod.worker.local_revision import LocalRevision
from hpod.worker.notice import DEFAULT_NOTICE_S, training_time
from hpod.worker.options import WorkerOptions
from hpod.worker.packer import Packer
from hpod.worker.preemption import Preemption
from hpod.worker.roster import Roster
from hpod.worker.scratch import Scratch, remove
from hpod.worker.spool import Spool
from hpod.worker.transfers import Transfers

log = logging.getLogger(__name__)

_POLL_S = 2.0
_TICK_S = 0.25
_PATIENCE_S = 5.0
_LAG_S = 1.0  # an ended attempt that takes longer to deliver counts as a backlog
_DESCRIBED_PER_S = 100  # workers times experiments; a larger status is sent less often


class Supervisor:
    def __init__(
        self, store: Store, options: WorkerOptions, layout: Layout, scratch: Scratch, launcher: Launcher
    ) -> None:
        self._store = store
        self._options = options
        self._contact = contact = Contact(store)
        self._context = Context(
            contact, Spool(contact), Transfers(store), launcher, scratch, layout, Packer(layout)
        )
        self._roster = Roster(self._context, options, self._note_built)
        self._running: dict[Attempt, None] = {}  # those that hold a worker, oldest first
        self._unfinished: set[Attempt] = set()
        self._delivering: dict[Attempt, float] = {}  # those that have ended, and when, oldest first
        self._backed_up = False
        self._dispatcher = Dispatcher(self._context, self._roster, self._running, self._start)
        self._identity = ""
        self._declared_dead = False
        self._lease_s = math.inf
        self._deaf = threading.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._failure: BaseException | None = None
        self._stale = True  # the roster
        self._idle_since = time.monotonic()
        self._draining_since: float | None = None
        self._deadline = math.inf  # for the trials to save, once it drains
        self._stirred, self._verdict, self._changed, self._over = (asyncio.Event() for _ in range(4))
        self._preemption = Preemption(
            self._context, self._roster, self._running, self._dispatcher, self._start, self._stirred.set
        )

    async def run(self) -> None:
        self._spawn(self._serve())
        try:
            await self._over.wait()
        finally:
            self._deaf.set()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            await self._context.launcher.close()
            self._context.transfers.close()
            self._contact.close()
        if self._failure:
            raise self._failure

    def drain(self) -> None:
        """Save and hand back the trials, and then end."""
        if not self._identity:
            self._over.set()
        elif self._draining_since is None:
            self._draining_since = time.monotonic()
            for attempt in self._running:
                attempt.drain()
            self._stirred.set()
            self.set_notice(DEFAULT_NOTICE_S if self._options.notice_s is None else self._options.notice_s)
            self._spawn(self._keep_deadline())

    def set_notice(self, notice_s: float) -> None:
        """It drains, and expects to be killed this long from now."""
        self._deadline = time.monotonic() + training_time(notice_s)

    def abort(self) -> None:
        self.drain()
        for attempt in self._running:
            attempt.end_now(AttemptEnd(Outcome.PREEMPTED, "its worker was told to stop at once"))
        asyncio.get_running_loop().call_later(1, self._over.set)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        def done(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and task.exception():
                self._failure = self._failure or task.exception()
                self._over.set()

        task = asyncio.get_running_loop().create_task(work)
        self._tasks.add(task)
        task.add_done_callback(done)

    async def _serve(self) -> None:
        await self._await_broker()
        await self._register()
        for loop in (
            self._context.spool.run,
            self._keep_lease,
            self._fetch_verdicts,
            self._bury_predecessors,
            self._pack,
            self._watch_host,
        ):
            self._spawn(loop())
        polled = -math.inf
        while self._draining_since is None:
            self._stirred.clear()
            if time.monotonic() - polled >= _POLL_S:
                polled = time.monotonic()
                self._heard("")
                self._stirred.clear()
                self._context.launcher.trim(wanted=any(each.eligibility.wanted for each in self._roster))
            try:
                await self._dispatch()
            except HpodError as error:
                self._contact.note(error)
            is_watchful = self._dispatcher.holding_back or self._preemption.is_busy
            pause_s = EXPECTED_S / 4 if is_watchful else _POLL_S
            await _pause(self._stirred, min(pause_s, self._check_idle()))
        await self._withdraw()
        self._over.set()

    async def _await_broker(self) -> None:
        self._store.connection.patience_s = 0
        while self._lease_s == math.inf:
            try:
                self._lease_s = (await self._contact.call(self._store.settings)).lease_s
            except BrokerAwayError as error:
                self._contact.note(error)
                if not (left_s := self._check_idle()):
                    raise
                await asyncio.sleep(min(_TICK_S, left_s))
        self._contact.note_answer()
        self._store.connection.patience_s = _PATIENCE_S

    async def _register(self) -> None:
        identity = presence.new_identity()
        loop = asyncio.get_running_loop()
        self._context.scratch.sign(identity)
        register = self._store.leases.register_supervisor
        await self._contact.insist(register, identity, await self._status(), HELD_SHARE * self._lease_s)
        self._identity = identity
        self._declared_dead = False

        def heard(about: str) -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._heard, about)

        self._deaf.set()
        self._deaf = self._store.bell.listen(
            [bell.EXPERIMENTS, bell.pool_topic(self._options.pool), identity], heard
        )
        log.info("Worker %s is ready.", identity)

    def _heard(self, about: str) -> None:
        if about == "verdict":
            self._verdict.set()
            return
        if experiment := self._roster.get(about.removeprefix("work:")):
            experiment.claims.may_have_work = True
            self._stale |= not experiment.eligibility.wanted
        else:
            self._stale = True
            for experiment in self._roster:
                experiment.claims.may_have_work = True
        self._stirred.set()

    def _note_built(self) -> None:
        self._idle_since = time.monotonic()
        self._heard("")

    async def _dispatch(self) -> None:
        if self._declared_dead:
            await self._rejoin()
        if self._stale:
            self._stale = False
            await self._roster.refresh(self._identity)
        await self._preemption.start_reserved()
        while self._draining_since is None and not (self._stale or self._declared_dead):
            self._backed_up = self._has_backlog()
            if self._backed_up:
                break
            if not await self._dispatcher.start_one(self._identity):
                break
        await self._dispatcher.hand_back()
        if self._draining_since is None and not self._declared_dead:
            await self._preemption.make_room(self._identity)
        await self._roster.leave_unwanted(self._identity)
        self._changed.set()

    def _has_backlog(self) -> bool:
        """Behind a slow link it would hoard the trials, and fill its disk with their checkpoints."""
        if self._context.spool.full:
            return True
        lagging_since = time.monotonic() - _LAG_S
        lagging = list(itertools.takewhile(lambda ended: ended < lagging_since, self._delivering.values()))
        if not lagging:
            return False
        # Each worker's last upload may go on beside its next trial.
        workers = max((len(each.joined.workers) for each in self._roster if each.joined), default=1)
        return len(lagging) > workers

    def _start(
        self, experiment: LocalExperiment, revision: LocalRevision, work: Work, placement: Placement
    ) -> None:
        attempt = Attempt(self._context, self._identity, experiment, revision, work, placement)
        for other in self._running:
            if set(other.placement.devices) & set(placement.devices):
                other.shared = attempt.shared = True
        self._running[attempt] = None
        self._unfinished.add(attempt)
        experiment.workload.note_start()
        if self._draining_since is not None:
            attempt.drain()
        self._spawn(self._see_through(attempt))

    async def _see_through(self, attempt: Attempt) -> None:
        workload = attempt.experiment.workload

        def freed() -> None:
            del self._running[attempt]
            self._idle_since = self._delivering[attempt] = time.monotonic()
            workload.note_freed(attempt.placement, attempt.began)
            self._dispatcher.forget_reading()
            self._stirred.set()

        await attempt.run(freed)
        self._unfinished.discard(attempt)
        del self._delivering[attempt]
        workload.open_attempts -= 1
        if self._backed_up or not workload.open_attempts:
            self._stirred.set()

    def _check_idle(self) -> float:
        """Drain if the idle limit is reached. Returns the time until it may be."""
        limit_s = self._options.exit_when_idle_s
        if limit_s is None or self._unfinished or any(each.eligibility.building for each in self._roster):
            return math.inf
        if (left_s := self._idle_since + limit_s - time.monotonic()) <= 0:
            log.info("No trial for %s; exiting.", format_duration(limit_s))
            self.drain()
        return max(left_s, 0)

    async def _status(self) -> SupervisorStatus:
        use = await self._dispatcher.use()
        return presence.describe(self._options, self._context, self._roster, self._running, use)

    async def _keep_lease(self) -> None:
        period_s = RENEWAL_SHARE * self._lease_s
        renewed = time.monotonic()
        said = None
        while True:
            await _pause(self._changed, renewed + period_s - time.monotonic())
            self._changed.clear()
            identity = self._identity
            status = await self._status()
            if (
                status != said
                or time.monotonic() - renewed >= period_s
                or self._contact.away_since is not None
            ):
                renewed = time.monotonic()
                said = status
                try:
                    await self._renew(identity, status)
                except HpodError as error:
                    self._contact.note(error)
                    self._changed.set()
            size = sum(map(len, status.workers.values()))
            await asyncio.sleep(min(max(_TICK_S, size / _DESCRIBED_PER_S), period_s))

    async def _renew(self, identity: str, status: SupervisorStatus) -> None:
        renew = self._store.leases.renew_supervisor
        alive = await self._contact.call(renew, identity, status, HELD_SHARE * self._lease_s)
        if self._contact.away_since is not None:
            self._contact.note_answer()
            self._heard("")
        if not alive and identity == self._identity and not self._declared_dead:
            self._declared_dead = True
            self._end_superseded()
            self._stirred.set()
        await self._dispatcher.release_doubtful()

    def _end_superseded(self) -> None:
        for attempt in self._unfinished:
            attempt.end_now(AttemptEnd(Outcome.LOST, "its worker was out of touch for a whole lease"))

    async def _rejoin(self) -> None:
        log.warning("This worker was taken for dead, and its trials have gone to others. It joins anew.")
        self._end_superseded()
        for experiment in self._roster:
            experiment.claims.forget()
            experiment.joined = None
        self._preemption.forget()
        await self._register()

    async def _fetch_verdicts(self) -> None:
        self._spawn(self._end_vain_waits())
        while True:
            await _pause(self._verdict, _POLL_S)
            self._verdict.clear()
            await verdicts.fetch(self._contact, list(self._unfinished))

    async def _end_vain_waits(self) -> None:
        """Apart from the fetching, which a frozen broker holds up."""
        while True:
            await asyncio.sleep(_TICK_S if self._running else _POLL_S / 2)
            verdicts.end_vain_waits(self._contact, self._running)
            if any(each.waiting for each in self._running):
                self._verdict.set()

    async def _pack(self) -> None:
        while self._context.layout.packed_devices:
            await asyncio.sleep(_TICK_S)
            use = await self._dispatcher.use() if any(self._roster) else {}
            if self._context.packer.run_once(use, {each.id for each in self._roster}):
                self._stirred.set()

    async def _watch_host(self) -> None:
        while self._context.layout.packed_devices:
            await asyncio.sleep(_POLL_S / 2)
            if pids := self._context.packer.pids:
                self._context.packer.note_host_use(await self._contact.call(read_host, pids))

    async def _bury_predecessors(self) -> None:
        """A supervisor that was killed on this machine need not be waited for until its lease runs out."""
        with contextlib.suppress(OSError):
            for folder, identities in (await self._contact.call(self._context.scratch.abandoned)).items():
                await self._contact.insist(self._store.leases.retire_supervisor, identities[-1])
                await self._contact.call(remove, folder)

    async def _withdraw(self) -> None:
        await self._dispatcher.hand_back(everything=True)
        await self._preemption.hand_back()
        while self._unfinished:
            self._stirred.clear()
            await self._stirred.wait()
        for experiment in self._roster:
            experiment.eligibility.wanted = False
        with contextlib.suppress(HpodError):
            await self._dispatcher.release_doubtful()
        await self._roster.leave_unwanted(self._identity)
        await self._contact.insist(self._store.leases.retire_supervisor, self._identity)

    async def _keep_deadline(self) -> None:
        while True:
            await asyncio.sleep(_TICK_S)
            is_late = time.monotonic() > self._deadline
            for attempt in self._running if is_late else ():
                attempt.end_drain()
            if self._contact.away_since is not None and (is_late or not self._unfinished):
                if self._unfinished:
                    log.warning("The broker is away. The trials will go on from what it has of them.")
                self._over.set()


async def _pause(event: asyncio.Event, seconds: float) -> None:
    """Wait for the event, or set it when the time is up."""
    timer = asyncio.get_running_loop().call_later(max(0, seconds), event.set)
    try:
        await event.wait()
    finally:
        timer.cancel()
