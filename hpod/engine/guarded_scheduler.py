"""The scheduler as the engine calls it: a mistake in it pauses the experiment and harms no trial."""

from __future__ import annotations

import bisect
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from hpod.engine.inputs import PluginFault
from hpod.model import codec
from hpod.model.experiment import Memory
from hpod.model.plugins import Decision, Drop, Problem, Result, Resume, Scheduler, TrialView

T = TypeVar("T")
_LONGEST_LINE = 400


def fault_of(name: str, error: BaseException) -> PluginFault:
    summary = traceback.format_exception_only(error)[-1].strip()
    return PluginFault(name, summary[:500], "".join(traceback.format_exception(error))[-8000:])


class GuardedScheduler:
    def __init__(self, name: str, make: Callable[[], Scheduler]) -> None:
        self.name = f"scheduler {name}"
        self.fault: PluginFault | None = None
        self.steps: tuple[int, ...] | None = ()
        self._make = make
        self._scheduler = Scheduler()
        self._saved = codec.pack(None)
        self._called = False
        self._has_news = False

    def set_up(self, problem: Problem, trials: Sequence[TrialView], memories: Mapping[str, Memory]) -> None:
        self._problem = problem

        def set_up() -> None:
            scheduler = self._make()
            scheduler.setup(problem, trials)
            if memory := memories.get(self.name):
                scheduler.set_state(codec.unpack(memory.state))
                self._saved = memory.state
            steps = scheduler.decision_steps()
            self.steps = None if steps is None else tuple(sorted({int(each) for each in steps}))
            self._scheduler = scheduler

        self._guarded(set_up)

    def review(self, trials: Sequence[TrialView]) -> None:
        """A user changed the past. To the scheduler this is a change of driver."""
        scheduler = self._scheduler

        def set_up_again() -> None:
            state = codec.unpack(codec.pack(scheduler.get_state()))
            scheduler.setup(self._problem, trials)
            if state is not None:
                scheduler.set_state(state)

        self._guarded(set_up_again)

    @property
    def pauses(self) -> bool:
        """Whether a free worker may be better spent on a paused trial than on work queued ahead."""
        return type(self._scheduler).on_free_worker is not Scheduler.on_free_worker

    def rung(self, heard: int, step: int) -> int | None:
        """The highest decision step in (heard, step]."""
        if self.steps is None:
            return step
        index = bisect.bisect_right(self.steps, step)
        return self.steps[index - 1] if index and self.steps[index - 1] > heard else None

    def on_result(self, trial: TrialView, result: Result) -> Decision | None:
        def ask() -> Decision | None:
            decision = self._scheduler.on_result(trial, result)
            if decision is not None and getattr(decision, "action", "") not in ("continue", "pause", "stop"):
                raise TypeError(f"on_result returned {decision!r}; return hpod.Decision('stop', why) or None")
            return decision

        self._has_news |= result.rung is not None
        return self._guarded(ask)

    def on_pause(self, trial: TrialView) -> None:
        self._guarded(lambda: self._scheduler.on_pause(trial))

    def on_end(self, trial: TrialView) -> None:
        self._has_news = True
        self._guarded(lambda: self._scheduler.on_end(trial))

    def changed_trust(self) -> str | None:
        """Its line for the status, if it has heard anything that may change that."""
        if not self._has_news:
            return None
        self._has_news = False
        return self._guarded(lambda: str(self._scheduler.describe_trust())[:_LONGEST_LINE])

    def on_free_worker(self, can_start: bool, check: Callable[[Resume | Drop], None]) -> Resume | Drop | None:
        def ask() -> Resume | Drop | None:
            move = self._scheduler.on_free_worker(can_start)
            if move is not None:
                check(move)
            return move

        return None if self.fault else self._guarded(ask)

    def changed_state(self) -> bytes | None:
        """Its state, if that differs from the one last saved."""
        if not self._called:
            return None
        state = self._guarded(lambda: codec.pack(self._scheduler.get_state()))
        self._called = False
        if state is None or state == self._saved:
            return None
        self._saved = state
        return state

    def _guarded(self, call: Callable[[], T]) -> T | None:
        self._called = True
        try:
            return call()
        except (Exception, SystemExit) as error:
            self.fault = self.fault or fault_of(self.name, error)
            return None
