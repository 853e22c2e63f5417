"""The states of trials and experiments, and the trial's state machine."""

from __future__ import annotations

import enum


class _Word(str, enum.Enum):
    def __str__(self) -> str:
        return str(self.value)

    def __repr__(self) -> str:
        return repr(self.value)


class TrialState(_Word):
    QUEUED = "queued"
    RUNNING = "running"
    PAUSED = "paused"
    COMPLETED = "completed"
    STOPPED = "stopped"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def ended(self) -> bool:
        return self not in (TrialState.QUEUED, TrialState.RUNNING, TrialState.PAUSED)


class ExperimentState(_Word):
    RUNNING = "running"
    PAUSED = "paused"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def ended(self) -> bool:
        return self not in (ExperimentState.RUNNING, ExperimentState.PAUSED)


class Outcome(_Word):
    """How an attempt ended."""

    RUNNING = "running"
    COMPLETED = "completed"
    STOPPED = "stopped"
    PAUSED = "paused"
    CANCELLED = "cancelled"
    PREEMPTED = "preempted"
    LOST = "lost"
    ERROR = "error"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out_of_memory"
    SUPERSEDED = "superseded"


#: The outcomes that are put down to the trial, rather than to its worker or a decision.
FAILURES = (Outcome.ERROR, Outcome.CRASHED, Outcome.TIMEOUT, Outcome.OUT_OF_MEMORY)


class TrialEvent(enum.Enum):
    START = "start"
    INTERRUPT = "interrupt"  # its attempt was lost, preempted or failed, and another follows
    PAUSE = "pause"
    RESUME = "resume"
    COMPLETE = "complete"
    STOP = "stop"
    FAIL = "fail"
    CANCEL = "cancel"
    RETRY = "retry"  # at a user's request


TRIAL_MOVES: dict[tuple[TrialState, TrialEvent], TrialState] = {
    (TrialState.QUEUED, TrialEvent.START): TrialState.RUNNING,
    (TrialState.QUEUED, TrialEvent.PAUSE): TrialState.PAUSED,
    (TrialState.QUEUED, TrialEvent.CANCEL): TrialState.CANCELLED,
    (TrialState.RUNNING, TrialEvent.INTERRUPT): TrialState.QUEUED,
    (TrialState.RUNNING, TrialEvent.PAUSE): TrialState.PAUSED,
    (TrialState.RUNNING, TrialEvent.COMPLETE): TrialState.COMPLETED,
    (TrialState.RUNNING, TrialEvent.STOP): TrialState.STOPPED,
    (TrialState.RUNNING, TrialEvent.FAIL): TrialState.FAILED,
    (TrialState.RUNNING, TrialEvent.CANCEL): TrialState.CANCELLED,
    (TrialState.PAUSED, TrialEvent.RESUME): TrialState.QUEUED,
    (TrialState.PAUSED, TrialEvent.STOP): TrialState.STOPPED,
    (TrialState.PAUSED, TrialEvent.CANCEL): TrialState.CANCELLED,
    (TrialState.COMPLETED, TrialEvent.RETRY): TrialState.QUEUED,
    (TrialState.STOPPED, TrialEvent.RETRY): TrialState.QUEUED,
    (TrialState.FAILED, TrialEvent.RETRY): TrialState.QUEUED,
    (TrialState.CANCELLED, TrialEvent.RETRY): TrialState.QUEUED,
}
