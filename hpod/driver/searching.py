"""The searcher, beside the loop."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Callable, Iterable

from hpod.driver.plugin_threads import Outbox, PluginThread
from hpod.driver.plugins import own_searcher
from hpod.engine.engine import Engine
from hpod.engine.inputs import Suggestion
from hpod.engine.proposer import News
from hpod.model.experiment import Round

_ASK_AGAIN_S = 0.5
_BATCH_S = 0.01  # quick suggestions share a round; slow ones go out one by one


class Searching(PluginThread[tuple[News, int]]):
    def __init__(
        self, engine: Engine, rounds_after: Callable[[int], Iterable[Round]], wake: Callable[[], None]
    ) -> None:
        super().__init__(engine.proposer.name, wake)
        self._engine = engine
        self._proposer = engine.proposer
        self._objectives = engine.state.settings.objectives
        self._timed = own_searcher(engine.state.settings)
        self._rounds_after = rounds_after
        self._built_after = engine.state.round.number
        self._target = 0  # the number of configurations that there should be
        self._waits = False
        self._saved: bytes | None = None

    def digest(self, round: Round) -> tuple[News, int]:
        return News.of(round, self._objectives), round.standing.points + self._engine.wanted()

    def set_up(self) -> None:
        proposer = self._proposer
        with self._timing():
            proposer.set_up()
        missed = self._rounds_after(proposer.heard) if proposer.listens else ()
        for round in itertools.takewhile(lambda each: each.number <= self._built_after, missed):
            with self._timing():
                proposer.replay(News.of(round, self._objectives))

    def patience_s(self) -> float | None:
        return _ASK_AGAIN_S if self._waits else None

    def hear(self, news: list[tuple[News, int]]) -> None:
        for each, self._target in news:
            with self._timing():
                self._proposer.observe(each)
        eventful = any(each.events for each, _ in news)
        while True:
            outbox = self._suggest()
            memory = self._proposer.memory()
            # A memory that differs only in its round would call for another round, and so on for ever.
            if memory and (eventful or memory.state != self._saved):
                outbox.memories[self.name] = memory
                self._saved = memory.state
                eventful = False
            self.deliver(outbox)
            if self._waits or self.behind or self._proposer.points >= self._target:
                return

    def _suggest(self) -> Outbox:
        outbox = Outbox(heard=self._proposer.heard)
        deadline = time.monotonic() + _BATCH_S
        self._waits = False
        while self._proposer.points < self._target and (not outbox.proposals or time.monotonic() < deadline):
            with self._timing():
                proposal = self._proposer.propose()
            if proposal is None:
                outbox.waits = self._waits = True
                break
            outbox.proposals.append(proposal)
            if not isinstance(proposal, Suggestion):
                self._target = 0
        return outbox

    def _timing(self) -> contextlib.AbstractContextManager[None]:
        if not self._timed:
            return contextlib.nullcontext()
        return self.stopwatch.timing(self.name, self._proposer.points)
