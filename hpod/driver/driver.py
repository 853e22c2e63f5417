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
from hpod.driver.observing import Ticket, observe
from hpod.driver.plugin_threads import PluginThread, Stopwatch
from hpod.driver.plugins import Plugins, own_scheduler
from hpod.driver.publishing import Publisher
from hpod.driver.searching import Searching
from hpod.engine.engine import Engine
from hpod.engine.inputs import Inputs
from hpod.model.errors import BrokerAwayError, HpodError
from hpod.model.experiment import Round
from hpod.model.messages import KINDS, Message, Queue, Request
from hpod.spec.settings import Settings
from hpod.store.leases import RENEWAL_SHARE
from hpod.store.store import Store

_POLL_S = 2.0
_LINGER_S = 3.0  # for the supervisors' leaves, each of which would otherwise need a new driver
_TIMEKEEPING_S = 10.0  # the most of a time budget's spending that a takeover can forget
_SWEEP_LEASES = 10
_TAKEOVER_TRIES = 20


class DeposedError(HpodError):
    """Another driver committed the round that this one had decided."""


class Driver:
    engine: Engine

    def __init__(self, store: Store, experiment: str, token: str, scratch: str | None = None) -> None:
        """Temporary folders go into `scratch`, or else where the system has them."""
        self.lease_s = store.settings().lease_s
        record = store.experiments.by_id(experiment)
        if record is None:
            raise HpodError("The experiment was deleted.")
        self._store = store
        self._experiment = experiment
        self._token = token
        self._scratch = scratch
        self._publisher = Publisher(store, record)
        self._heartbeats = HeartbeatMonitor(store, experiment, self.lease_s)
        self._plugins = Plugins(store, scratch)
        self._plugin_threads: list[PluginThread[Any]] = []
        self._pending = Inputs(0.0)  # what the plug-in threads have delivered, until a round takes it
        self._stopwatch = Stopwatch(lambda text: self._pending.warnings.append(text))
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
        for thread in self._plugin_threads:
            thread.stop()
        self._plugins.unload()

    def note(self) -> str:
        notes = [self._stopwatch.note(), *(each.stopwatch.note() for each in self._plugin_threads)]
        return "; ".join(filter(None, notes))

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
            try:
                self._build(number, last)
                return self._commit(Inputs(time.time()))
            except DeposedError:
                if not tries_left:
                    raise

    def run_once(self, queues: Collection[Queue] = KINDS, flush: bool = False) -> bool:
        """Make a round if there is anything to decide. `flush` makes one just for the plug-ins' state."""
        found = observe(self._store, self._experiment, queues, self._orphans, self.engine.state.members)
        if (revision := self._revision_to_load(found.messages)) is not None:
            self._reload(revision)
        inputs = self._collect()
        inputs.messages, inputs.abandoned, inputs.now = found.messages, found.abandoned, time.time()
        if not (self._calls_for_round(inputs) or (flush and inputs.memories)):
            return False
        self._pending, self._told_waits = Inputs(0.0), inputs.searcher_waits
        self._commit(inputs)
        for ticket in found.abandoned:
            del self._orphans[ticket]
        if self.engine.state.round.observed:
            self._hints.update(found.unfinished)
        return True

    def look_for_the_dead(self) -> None:
        with contextlib.suppress(BrokerAwayError):
            self._orphans = self._heartbeats.look(self.engine.state)

    def _loop(self) -> None:
        period_s = min(_POLL_S, RENEWAL_SHARE * self.lease_s)
        polled, swept, needed = -math.inf, time.monotonic(), time.monotonic()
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
                return self._publisher.sweep_orphans(state)
            if now - swept > _SWEEP_LEASES * self.lease_s:
                self._publisher.sweep_orphans(state)
                swept = now
            if not busy:
                left = self.engine.seconds_left(time.monotonic())
                self._wake.wait(min(polled + period_s - time.monotonic(), math.inf if left is None else left))

    def _may_rest(self, idle_s: float) -> bool:
        state = self.engine.state
        return idle_s > _LINGER_S or (not state.members and self._pending.followed >= state.round.number)

    def _hint(self, about: str) -> None:
        self._hints.update([each for each in KINDS if about in ("", each.value)])
        self._wake.set()

    def _collect(self) -> Inputs:
        inputs, standing = self._pending, self.engine.state.standing
        for thread in self._plugin_threads:
            thread.awaited = standing.closing is not None or not standing.needs_driver
        outboxes = [thread.take() for thread in self._plugin_threads]
        for outbox in outboxes:
            inputs.proposals += outbox.proposals
            inputs.warnings += outbox.warnings
            inputs.memories |= outbox.memories
        inputs.followed = min(each.heard for each in outboxes)
        inputs.searcher_waits = any(each.waits for each in outboxes)
        return inputs

    def _calls_for_round(self, inputs: Inputs) -> bool:
        closing, left = self.engine.state.standing.closing, self.engine.seconds_left(time.monotonic())
        return (
            bool(inputs.messages or inputs.abandoned or inputs.proposals or inputs.warnings)
            or inputs.searcher_waits != self._told_waits
            or (closing is not None and inputs.followed >= closing)
            or (left is not None and (left <= 0 or time.monotonic() - self._committed_at > _TIMEKEEPING_S))
        )

    def _commit(self, inputs: Inputs) -> None:
        settings = self.engine.state.settings
        timed = own_scheduler(settings)
        inputs.clock = self._committed_at = time.monotonic()
        with (
            self._stopwatch.timing(f"scheduler {settings.scheduler.name}")
            if timed
            else contextlib.nullcontext()
        ):
            round = self.engine.decide(inputs)
        prepared = self._store.journal.prepare(self._experiment, round, self._token)
        if not self._store.journal.commit(prepared, self._token):
            raise DeposedError("Another driver has taken over.")
        for thread in self._plugin_threads:
            thread.tell(round)
        self._publisher.publish(prepared, settings)

    def _revision_to_load(self, messages: list[Message]) -> int | None:
        """Plug-ins start afresh for an update, after a fault, and when an ended search is reopened."""
        standing = self.engine.state.standing
        requests = [each.body for each in messages if isinstance(each.body, Request)]
        newest = max(
            [standing.revision, *(each.revision or 0 for each in requests if each.action == "update")]
        )
        faulted, over = bool(standing.detail), standing.state.ended or standing.ending is not None
        again = any(
            (each.action == "resume" and faulted) or (each.action == "retry" and over) for each in requests
        )
        return newest if again or newest > standing.revision else None

    def _reload(self, revision: int) -> None:
        last = self._store.journal.last_round(self._experiment)
        if last is None or last.number != self.engine.state.round.number:
            raise DeposedError("Another driver has taken over.")
        self._build(revision, last)

    def _build(self, number: int, last: Round | None) -> None:
        for thread in self._plugin_threads:
            thread.stop()
        journal = self._store.journal
        revision = self._store.experiments.revision(self._experiment, number)
        trials, memories = list(journal.trials(self._experiment)), journal.memories(self._experiment)
        self.engine = Engine(self._plugins.setup(revision), last, trials, memories)
        self._pending = Inputs(0.0)
        replaced, self._plugin_threads = (
            self._plugin_threads,
            [Searching(self.engine, self._rounds_after, self._wake.set)],
        )
        if (state := self.engine.state).settings.callbacks:
            files = CallbackFiles(self._store.blobs, self._experiment, memories, self._scratch)
            calling = Calling(self._store, self._experiment, state, memories, files, self._wake.set, replaced)
            self._plugin_threads.append(calling)
        for thread in self._plugin_threads:
            thread.start()

    def _rounds_after(self, number: int) -> Iterator[Round]:
        return self._store.journal.rounds(self._experiment, number)
