"""How much work to keep queued, and which."""

from __future__ import annotations

import heapq
import math

from hpod.engine import health
from hpod.engine.guarded_scheduler import GuardedScheduler
from hpod.engine.lifecycle import Lifecycle
from hpod.engine.phases import Phase, Stage
from hpod.engine.state import State
from hpod.model import codec
from hpod.model.messages import Checkpoint
from hpod.model.plugins import Drop, Resume
from hpod.model.progress import Progress
from hpod.model.states import TrialEvent, TrialState
from hpod.model.trial import Change, Trial

_COVERED_S = 1.0  # how long the queue should last without a driver's help
_MOST_AHEAD = 2048
_SHORT_TRIAL_S = 2.0
_MOST_DEMAND = 10_000  # what a search without a limit asks for


class WorkPlanner:
    def __init__(
        self, state: State, lifecycle: Lifecycle, scheduler: GuardedScheduler, adaptive: bool
    ) -> None:
        self._state = state
        self._lifecycle = lifecycle
        self._scheduler = scheduler
        self._adaptive = adaptive
        self._workers = 0
        self._resumes = False  # the scheduler's last answer for a free worker was to resume a trial
        self.count_workers()

    def count_workers(self) -> None:
        self._workers = sum(len(each.workers) for each in self._state.members.values() if not each.benched)

    @property
    def active(self) -> bool:
        return self._state.machine.phase is Phase.RUNNING

    def room(self) -> int:
        """How many more trials should be queued or running."""
        state = self._state
        workers = max(1, self._workers)
        seconds = state.standing.attempt_seconds
        if self._adaptive:
            # A choice made when the worker is free knows most. Only short trials would notice the wait.
            ahead = workers // 4 if seconds is not None and seconds < _SHORT_TRIAL_S else 0
        elif seconds is None:
            ahead = min(workers, 64)
        else:
            ahead = max(
                min(workers, 8), min(_MOST_AHEAD, math.ceil(workers * _COVERED_S / max(seconds, 1e-4)))
            )
        wanted = min(workers + ahead, state.settings.max_concurrent or workers + ahead)
        return wanted - len(state.open) - len(state.backlog)

    def wanted(self) -> int:
        """How many configurations the searcher should suggest now."""
        state = self._state
        if not self.active or state.machine.stage is not Stage.SEARCHING:
            return 0
        wanted = max(0, math.ceil(self.room() / state.settings.repeats))
        return (
            wanted
            if state.settings.trials is None
            else min(wanted, state.settings.trials - state.standing.points)
        )

    def demand(self, searcher_waits: bool) -> int:
        """How many trials could run at once now, if there were workers for all of them."""
        state = self._state
        if not self.active:
            return 0
        trials = len(state.open) + len(state.backlog)
        if self._resumes:
            trials += state.counts[TrialState.PAUSED]
        if state.machine.stage is Stage.SEARCHING and not searcher_waits:
            trials += self._points_left() * state.settings.repeats
        return min(trials, state.settings.max_concurrent or _MOST_DEMAND, _MOST_DEMAND)

    def _points_left(self) -> int:
        state = self._state
        size = None if state.standing.discovers else state.settings.space.size
        limits = [each for each in (state.settings.trials, size) if each is not None]
        return max(0, min(limits) - state.standing.points) if limits else _MOST_DEMAND

    def move_paused(self) -> None:
        state = self._state
        while self.active and state.counts[TrialState.PAUSED] and self.room() > 0:
            move = self._scheduler.on_free_worker(self._newcomers(), self._check)
            self._resumes = isinstance(move, Resume)
            if move is None:
                return
            trial = state.touch(move.number)
            if isinstance(move, Drop):
                self._lifecycle.end(trial, TrialEvent.STOP, str(move.reason) or trial.reason)
            else:
                self._resume(trial, move)
            state.reindex()

    def _newcomers(self) -> bool:
        """Whether trials may yet come that the scheduler has not heard of, which is at their first step."""
        state = self._state
        unheard = (not state.trials[number].heard for number in (*state.open, *state.backlog))
        return state.machine.stage is Stage.SEARCHING or any(unheard)

    def _check(self, move: Resume | Drop) -> None:
        trials = self._state.trials
        if not isinstance(move, (Resume, Drop)):
            raise TypeError(f"on_free_worker returned {move!r}; return hpod.Resume, hpod.Drop or None")
        if not 0 <= move.number < len(trials) or not trials[move.number].can(TrialEvent.RESUME):
            raise ValueError(f"on_free_worker named trial {move.number}, which is not paused")
        if isinstance(move, Resume):
            codec.pack(dict(move.params or {}))
            if move.parent is not None and trials[move.parent].latest is None:
                raise ValueError(f"trial {move.parent} has no checkpoint to start from; use trial.track")

    def _resume(self, trial: Trial, move: Resume) -> None:
        trial.parked = False
        trial.move(TrialEvent.RESUME, str(move.reason))
        if move.params is None and move.parent is None:
            return
        source = trial if move.parent is None else self._state.trials[move.parent]
        step = source.latest.progress.step if source.latest else 0
        lineage = source.schedule or [Change(0, source.params)]
        progress = _progress_until(trial, step)
        _note_scoring_params(trial, progress)
        trial.params = trial.params if move.params is None else dict(move.params)
        trial.schedule = [*lineage, Change(step, trial.params, move.parent)]
        if source.latest:
            # The weights and the step are the parent's. The reports and the score stay its own.
            progress.step = step
            trial.heard = max(trial.heard, step)
            trial.latest = Checkpoint(source.latest.blob, progress)
            trial.inherited = True

    def drop_paused(self) -> None:
        """Nothing else is left, and the scheduler resumes none of them."""
        state = self._state
        for number in sorted(state.unfinished):
            trial = state.touch(number)
            self._lifecycle.end(trial, TrialEvent.STOP, f"never resumed after: {trial.reason}")
        state.reindex()

    def reissue_stranded(self) -> None:
        """Withdraw work that avoids every supervisor that is left."""
        state = self._state
        for number in sorted(state.open):
            trial = state.trials[number]
            avoid = set(trial.work.avoid) if trial.work and trial.state is TrialState.QUEUED else set()
            if avoid and not health.has_somewhere(state, avoid):
                self._lifecycle.withdraw(state.touch(number))
        state.reindex()

    def issue_backlog(self) -> None:
        state = self._state
        limit = self._state.settings.max_concurrent
        if self.active and state.backlog:
            places = len(state.backlog) if limit is None else limit - len(state.open)
            # Workers claim the lowest number first, so the others are held back until a hunch has started.
            waiting = (state.trials[number] for number in state.unfinished)
            hunches = {each.number for each in waiting if each.hunch and not each.attempts}
            ready = state.backlog & hunches if hunches else state.backlog
            for number in heapq.nsmallest(max(0, places), ready):
                self._lifecycle.issue(state.touch(number))
            state.reindex()


def _progress_until(trial: Trial, step: int) -> Progress:
    """What it keeps as it goes on from that step. A program's last save may lag behind its reports."""
    if trial.latest is None or trial.latest.progress.step < trial.progress.step <= step:
        return trial.progress.copy()
    return trial.latest.progress.copy()


def _note_scoring_params(trial: Trial, progress: Progress) -> None:
    """They are about to change, and the trial may never better its score."""
    step = progress.score_step
    if step is not None and (trial.scored_with is None or trial.scored_with.step != step):
        trial.scored_with = Change(step, trial.params)
