"""The loop: observe, decide, commit, publish."""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections.abc import Collection, Iterator
from typing import Any

from hpod.driver.callback_files import CallbackFiles
from hpod.driver.callbacks import Calling
from hpod.driver.heartbeats import HeartbeatMonitor
from hpod.driver.observing import BATCH, Ticket, observe
from hpod.driver.plugin_threads import PluginThread, Stopwatch
from hpod.driver.plugins import Plugins, own_scheduler, own_searcher
from hpod.driver.publishing import Publisher
from hpod.driver.quarantine import Quarantine
from hpod.driver.searching import Searching
from hpod.driver.thread_group import STRAGGLING_S, ThreadGroup
from hpod.engine.engine import Engine
from hpod.engine.inputs import Inputs, PluginFault
from hpod.engine.phases import Phase, phase_of
from hpod.model.driver_exit import CallMarker
from hpod.model.errors import BrokerAwayError, HpodError
from hpod.model.experiment import Round, Standing
from hpod.model.messages import KINDS, Message, Queue, Request
from hpod.spec.settings import Settings
from hpod.store.compaction import Compactor
from hpod.store.leases import RENEWAL_SHARE
from hpod.store.store import Store

_POLL_S = 2.0
_LINGER_S = 3.0  # for the supervisors' leaves, each of which would otherwise need a new driver
_TIMEKEEPING_S = 10.0  # the longest time between rounds while a time budget is being spent
_COMPACTED_AT_ONCE = 200  # rounds, at least, while the experiment runs
_SWEEP_LEASES = 10
_TAKEOVER_TRIES = 20


class DeposedError(HpodError):
    """Another driver committed the round that this one had decided."""


class Driver:
    engine: Engine

    def __init__(
        self,
        store: Store,
        experiment: str,
        token: str,
        scratch: str | None = None,
        crash: PluginFault | None = None,
    ) -> None:
        """Temporary folders go into `scratch`, or else where the system has them.

        `crash` says what has been killing its predecessors.
        """
        self.lease_s = store.settings().lease_s
        record = store.experiments.by_id(experiment)
        if record is None:
            raise HpodError("The experiment was deleted.")
        self.demand = 0  # of the last committed round. The lease's thread reads it
        self._store = store
        self._experiment = experiment
        self._token = token
        self._scratch = scratch
        self._publisher = Publisher(store, record)
        self._heartbeats = HeartbeatMonitor(store, experiment, self.lease_s)
        self._plugins = Plugins(store, scratch)
        self._threads = ThreadGroup()
        self._quarantine = Quarantine(crash)
        self._compactor = Compactor(store.connection, store.blobs, experiment)
        self._revision = 0  # whose plug-ins are loaded, or being loaded
        self._pending = Inputs(0.0)  # what the plug-in threads have delivered, until a round takes it
        self._stopwatch = Stopwatch(lambda text: self._pending.warnings.append(text))
        self._stopwatch.marker = self._marker("loop")
        self._orphans: dict[Ticket, str] = {}
        self._wake = threading.Event()
        self._hints: set[Queue] = set(KINDS)
        self._told_waits = False
        self._committed_at = 0.0

    def run(self) -> None:
        """Until the experiment rests or is deleted, or another driver has it."""
        deaf = self._store.bell.listen([self._experiment], self._hint)
        try:
            with contextlib.suppress(DeposedError):
                self.take_over()
                self._loop()
        finally:
            deaf.set()
            self.close()

    def close(self) -> None:
        self._threads.stop()
        self._plugins.unload()

    def note(self) -> str:
        return "; ".join(filter(None, [self._stopwatch.note(), *self._threads.notes()]))

    def held_up_actions(self) -> set[str]:
        """The requests that would do away with a plug-in which is blocking the loop. For another thread."""
        if not self._stopwatch.overdue():
            return set()
        return {
            each.action
            for each in self._requests()
            if each.action in ("cancel", "pause") or (each.revision or 0) > self._revision
        }

    def take_over(self) -> None:
        """The empty round fences the predecessor. If that woke and committed first, start again."""
        for tries_left in reversed(range(_TAKEOVER_TRIES)):
            last = self._store.journal.last_round(self._experiment)
            number = last.standing.revision if last else 0
            if last:
                settings = Settings.from_dict(
                    self._store.experiments.revision(self._experiment, number).settings
                )
                self._publisher.publish(
                    self._store.journal.prepare(self._experiment, last, self._token), settings
                )
            # An update may be there to remove a plug-in that crashes or hangs, so that one is not started.
            is_outdated = any((each.revision or 0) > number for each in self._requests())
            try:
                self._build(number, last, bare=is_outdated and last is not None)
                self._commit(Inputs(time.time()))
                return self._quarantine.committed(with_requests=False)
            except DeposedError:
                if not tries_left:
                    raise

    def run_once(self, queues: Collection[Queue] = KINDS, flush: bool = False) -> bool:
        """Make a round if there is anything to decide. `flush` makes one just for the plug-ins' state."""
        found = observe(self._store, self._experiment, queues, self._orphans, self.engine.state.members)
        if (revision := _revision_to_load(self.engine.state.standing, found.messages)) is not None:
            self._reload(revision, lift=True)
        inputs = self._pending
        self._threads.collect(inputs, self.engine.state.standing)
        inputs.messages = found.messages
        inputs.abandoned = list(found.abandoned)
        inputs.now = time.time()
        is_due = self._calls_for_round(inputs) or (flush and inputs.memories)
        if is_due:
            self._pending = Inputs(0.0)
            self._told_waits = inputs.searcher_waits
            if not self._commit(inputs):
                self._hints.update(KINDS)
                return True
            for ticket in found.abandoned:
                del self._orphans[ticket]
            if self.engine.state.round.observed:
                self._hints.update(found.unfinished)
        self._quarantine.committed(with_requests=Queue.REQUEST in queues)
        return bool(is_due)

    def compact(self, least: int = 1) -> bool:
        """One stretch of the journal, if `least` rounds are ready. Only after a `run_once` with `flush`."""
        last = min(self._threads.heard, self.engine.state.round.number - 1)
        return self._compactor.compact(last, least)

    def look_for_the_dead(self) -> None:
        with contextlib.suppress(BrokerAwayError):
            self._orphans = self._heartbeats.look(self.engine.state)

    def _loop(self) -> None:
        period_s = min(_POLL_S, RENEWAL_SHARE * self.lease_s)
        polled = -math.inf
        swept = time.monotonic()
        needed = time.monotonic()
        while True:
            self._wake.clear()
            now = time.monotonic()
            if poll := now - polled >= period_s:
                if self._store.experiments.by_id(self._experiment) is None:
                    return
                self.look_for_the_dead()
                polled = now
            hints = {self._hints.pop() for _ in range(len(self._hints))}
            busy = self.run_once(KINDS if poll else hints, flush=poll)
            state = self.engine.state
            if state.standing.needs_driver:
                needed = now
            elif not busy and self._may_rest(now - needed) and not self.run_once(flush=True):
                while self.compact():
                    pass
                return self._publisher.sweep_orphans(state)
            if poll:
                self.compact(_COMPACTED_AT_ONCE)
            if now - swept > _SWEEP_LEASES * self.lease_s:
                self._publisher.sweep_orphans(state)
                swept = now
            if not busy:
                left = self.engine.seconds_left(time.monotonic())
                self._wake.wait(min(polled + period_s - time.monotonic(), math.inf if left is None else left))

    def _may_rest(self, idle_s: float) -> bool:
        state = self.engine.state
        if self._threads.is_straggling(state.round.number):
            return idle_s > STRAGGLING_S
        return idle_s > _LINGER_S or (not state.members and self._pending.followed >= state.round.number)

    def _hint(self, about: str) -> None:
        self._hints.update([each for each in KINDS if about in ("", each.value)])
        self._wake.set()

    def _calls_for_round(self, inputs: Inputs) -> bool:
        closing = self.engine.state.standing.closing
        left = self.engine.seconds_left(time.monotonic())
        return (
            bool(inputs.messages or inputs.abandoned or inputs.proposals or inputs.warnings)
            or inputs.searcher_waits != self._told_waits
            or (closing is not None and inputs.followed >= closing)
            or (left is not None and (left <= 0 or time.monotonic() - self._committed_at > _TIMEKEEPING_S))
        )

    def _commit(self, inputs: Inputs) -> bool:
        """False if a result had to be set aside, and the round must be made again."""
        state = self.engine.state
        last = state.round.number
        inputs.clock = self._committed_at = time.monotonic()
        inputs.longest_takeover_s = self.lease_s + _TIMEKEEPING_S
        self._quarantine.amend(inputs, state)
        try:
            round = self._decide(inputs)
        except Exception as error:
            if not self._quarantine.holds or self.engine.applying is None:
                raise
            self._quarantine.set_aside(self.engine.applying, error)
            state.round.number = last
            self._reload(self._revision, lift=False)
            return False
        prepared = self._store.journal.prepare(self._experiment, round, self._token)
        if not self._store.journal.commit(prepared, self._token):
            raise DeposedError("Another driver has taken over.")
        self.demand = self.engine.demand
        self._threads.tell(round)
        self._publisher.publish(prepared, state.settings, state)
        return True

    def _decide(self, inputs: Inputs) -> Round:
        state = self.engine.state
        if not own_scheduler(state.settings):
            return self.engine.decide(inputs)
        with self._stopwatch.timing(f"scheduler {state.settings.scheduler.name}", state.standing.steps):
            return self.engine.decide(inputs)

    def _requests(self) -> list[Request]:
        messages, _ = self._store.queues.unactioned(Queue.REQUEST, self._experiment, BATCH)
        return [each.body for each in messages if isinstance(each.body, Request)]

    def _reload(self, revision: int, lift: bool) -> None:
        last = self._store.journal.last_round(self._experiment)
        if last is None or last.number != self.engine.state.round.number:
            raise DeposedError("Another driver has taken over.")
        self._build(revision, last, lift=lift)

    def _build(self, number: int, last: Round | None, bare: bool = False, lift: bool = False) -> None:
        """A `bare` engine has none of the user's plug-ins. `lift` ends a quarantine."""
        self._threads.stop()
        self._revision = number
        revision = self._store.experiments.revision(self._experiment, number)
        trials = list(self._store.journal.trials(self._experiment))
        memories = self._store.journal.memories(self._experiment)
        self._quarantine.load(memories, lift)
        self._pending = Inputs(0.0)
        if bare or self._quarantine.holds:
            self.engine = Engine(self._plugins.bare_setup(revision), last, trials, memories)
            self.engine.state.records_events = True  # for the plug-ins, when they are back
            self._threads = ThreadGroup()
            return
        setup = self._plugins.setup(revision)
        with self._watching_import(setup.settings):
            self.engine = Engine(setup, last, trials, memories)
        state = self.engine.state
        threads: list[PluginThread[Any]] = [Searching(self.engine, self._rounds_after, self._wake.set)]
        if state.settings.callbacks:
            files = CallbackFiles(self._store.blobs, self._experiment, memories, self._scratch)
            replaced = self._threads.threads
            threads.append(
                Calling(self._store, self._experiment, state, memories, files, self._wake.set, replaced)
            )
        self._threads = ThreadGroup(threads)
        for index, thread in enumerate(threads):
            thread.stopwatch.marker = self._marker(f"{state.round.number}-{index}")
            thread.start()

    def _watching_import(self, settings: Settings) -> contextlib.AbstractContextManager[None]:
        own = [f"searcher {settings.searcher.name}"] if own_searcher(settings) else []
        own += [f"scheduler {settings.scheduler.name}"] if own_scheduler(settings) else []
        return self._stopwatch.watching(" or the ".join(own), "import") if own else contextlib.nullcontext()

    def _marker(self, thread: str) -> CallMarker | None:
        return CallMarker(self._scratch, thread) if self._scratch else None

    def _rounds_after(self, number: int) -> Iterator[Round]:
        return self._store.journal.rounds(self._experiment, number)


def _revision_to_load(standing: Standing, messages: list[Message]) -> int | None:
    """Plug-ins start afresh for an update, after a fault, and when an ended search is reopened."""
    requests = [each.body for each in messages if isinstance(each.body, Request)]
    if not requests:
        return None
    actions = {each.action for each in requests}
    newest = max([standing.revision, *(each.revision or 0 for each in requests if each.action == "update")])
    phase = phase_of(standing)
    again = ("resume" in actions and phase is Phase.FAULTED) or ("retry" in actions and phase.is_over)
    # A hunch takes the next configuration's number, which a running searcher may have claimed.
    return newest if again or "enqueue" in actions or newest > standing.revision else None
