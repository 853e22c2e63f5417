"""The experiment's state machine.

It has two regions. The *phase* says whether trials run, and the *stage* how far the search has come. The
stage outlasts a pause and an end, so that a resumed or retried experiment goes on where it was.
"""

from __future__ import annotations

import enum

from hpod.model.experiment import Standing
from hpod.model.states import ExperimentState


class Phase(enum.Enum):
    RUNNING = "running"
    PAUSED = "paused"  # by a user
    FAULTED = "faulted"  # paused by a plug-in's error
    # These three wait for the last attempt to end, and for the plug-ins to hear of it.
    COMPLETING = "completing"
    FAILING = "failing"
    CANCELLING = "cancelling"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def is_paused(self) -> bool:
        return self in (Phase.PAUSED, Phase.FAULTED)

    @property
    def is_ending(self) -> bool:
        return self in _ENDINGS

    @property
    def is_over(self) -> bool:
        """Ending or ended."""
        return self is not Phase.RUNNING and not self.is_paused


class Stage(enum.Enum):
    SEARCHING = "searching"
    DRAINING = "draining"  # it takes no more configurations, and its trials go on
    SPENT = "spent"  # a budget, the target or a callback has ended the search, and its trials with it
    CONFIRMING = "confirming"
    # It was cancelled, runs only what a user has retried, and will be cancelled again.
    RETRYING = "retrying"
    RETRYING_SPENT = "retrying_spent"

    @property
    def heeds_budgets(self) -> bool:
        return self in (Stage.SEARCHING, Stage.DRAINING, Stage.RETRYING)

    @property
    def was_cancelled(self) -> bool:
        return self in (Stage.RETRYING, Stage.RETRYING_SPENT)


class ExperimentEvent(enum.Enum):
    PAUSE = "pause"
    FAULT = "fault"
    RESUME = "resume"
    UPDATE = "update"
    RETRY = "retry"
    COMPLETE = "complete"
    FAIL = "fail"
    CANCEL = "cancel"
    SETTLE = "settle"
    EXHAUST = "exhaust"
    SPEND = "spend"
    CONFIRM = "confirm"
    UNCANCEL = "uncancel"


#: An event that has no entry for the current phase leaves it as it is.
PHASE_MOVES: dict[tuple[Phase, ExperimentEvent], Phase] = {
    (Phase.RUNNING, ExperimentEvent.PAUSE): Phase.PAUSED,
    (Phase.RUNNING, ExperimentEvent.FAULT): Phase.FAULTED,
    (Phase.RUNNING, ExperimentEvent.COMPLETE): Phase.COMPLETING,
    (Phase.RUNNING, ExperimentEvent.FAIL): Phase.FAILING,
    (Phase.RUNNING, ExperimentEvent.CANCEL): Phase.CANCELLING,
    (Phase.PAUSED, ExperimentEvent.RESUME): Phase.RUNNING,
    (Phase.PAUSED, ExperimentEvent.FAULT): Phase.FAULTED,
    (Phase.PAUSED, ExperimentEvent.FAIL): Phase.FAILING,
    (Phase.PAUSED, ExperimentEvent.CANCEL): Phase.CANCELLING,
    (Phase.FAULTED, ExperimentEvent.RESUME): Phase.RUNNING,
    (Phase.FAULTED, ExperimentEvent.UPDATE): Phase.RUNNING,
    (Phase.FAULTED, ExperimentEvent.FAIL): Phase.FAILING,
    (Phase.FAULTED, ExperimentEvent.CANCEL): Phase.CANCELLING,
    (Phase.COMPLETING, ExperimentEvent.SETTLE): Phase.COMPLETED,
    (Phase.COMPLETING, ExperimentEvent.UPDATE): Phase.RUNNING,
    (Phase.COMPLETING, ExperimentEvent.RETRY): Phase.RUNNING,
    (Phase.FAILING, ExperimentEvent.SETTLE): Phase.FAILED,
    (Phase.FAILING, ExperimentEvent.RETRY): Phase.RUNNING,
    (Phase.CANCELLING, ExperimentEvent.SETTLE): Phase.CANCELLED,
    (Phase.CANCELLING, ExperimentEvent.RETRY): Phase.RUNNING,
    (Phase.COMPLETED, ExperimentEvent.UPDATE): Phase.RUNNING,
    (Phase.COMPLETED, ExperimentEvent.RETRY): Phase.RUNNING,
    (Phase.FAILED, ExperimentEvent.RETRY): Phase.RUNNING,
    (Phase.CANCELLED, ExperimentEvent.RETRY): Phase.RUNNING,
}

STAGE_MOVES: dict[tuple[Stage, ExperimentEvent], Stage] = {
    (Stage.SEARCHING, ExperimentEvent.EXHAUST): Stage.DRAINING,
    (Stage.SEARCHING, ExperimentEvent.SPEND): Stage.SPENT,
    (Stage.SEARCHING, ExperimentEvent.UNCANCEL): Stage.RETRYING,
    (Stage.DRAINING, ExperimentEvent.SPEND): Stage.SPENT,
    (Stage.DRAINING, ExperimentEvent.CONFIRM): Stage.CONFIRMING,
    (Stage.DRAINING, ExperimentEvent.UNCANCEL): Stage.RETRYING,
    (Stage.DRAINING, ExperimentEvent.UPDATE): Stage.SEARCHING,
    (Stage.SPENT, ExperimentEvent.CONFIRM): Stage.CONFIRMING,
    (Stage.SPENT, ExperimentEvent.UNCANCEL): Stage.RETRYING_SPENT,
    (Stage.SPENT, ExperimentEvent.UPDATE): Stage.SEARCHING,
    (Stage.CONFIRMING, ExperimentEvent.UNCANCEL): Stage.RETRYING_SPENT,
    (Stage.CONFIRMING, ExperimentEvent.UPDATE): Stage.SEARCHING,
    (Stage.RETRYING, ExperimentEvent.SPEND): Stage.RETRYING_SPENT,
    (Stage.RETRYING, ExperimentEvent.UPDATE): Stage.SEARCHING,
    (Stage.RETRYING_SPENT, ExperimentEvent.UPDATE): Stage.SEARCHING,
}

_ENDINGS = {
    Phase.COMPLETING: ExperimentState.COMPLETED,
    Phase.FAILING: ExperimentState.FAILED,
    Phase.CANCELLING: ExperimentState.CANCELLED,
}


class ExperimentMachine:
    """The only writer of the fields in which a `Standing` stores phase and stage."""

    def __init__(self, standing: Standing) -> None:
        self._standing = standing
        self.phase = phase_of(standing)
        self.stage = stage_of(standing)

    def move_phase(self, event: ExperimentEvent, reason: str = "", detail: str = "") -> bool:
        """False if the event means nothing in this phase."""
        phase = PHASE_MOVES.get((self.phase, event))
        if phase is None:
            return False
        self.phase = phase
        standing = self._standing
        standing.state = _shown(phase)
        standing.ending = _ENDINGS.get(phase)
        standing.closing = None
        standing.reason = reason
        standing.detail = detail
        return True

    def move_stage(self, event: ExperimentEvent, reason: str = "") -> bool:
        """`reason` says why no more configurations are taken. Without one, the last stands."""
        stage = STAGE_MOVES.get((self.stage, event))
        if stage is None:
            return False
        self.stage = stage
        standing = self._standing
        standing.spent = stage in (Stage.SPENT, Stage.RETRYING_SPENT)
        standing.confirming = stage is Stage.CONFIRMING
        standing.was_cancelled = stage.was_cancelled
        if stage is Stage.SEARCHING:
            standing.search_over = ""
        else:
            standing.search_over = reason or standing.search_over or "the search was ended"
        return True


def _shown(phase: Phase) -> ExperimentState:
    if phase.is_paused:
        return ExperimentState.PAUSED
    return ExperimentState.RUNNING if phase.is_ending else ExperimentState(phase.value)


def phase_of(standing: Standing) -> Phase:
    if standing.ending:
        return next(phase for phase, state in _ENDINGS.items() if state is standing.ending)
    if standing.state is ExperimentState.PAUSED and standing.detail:
        return Phase.FAULTED
    return Phase(standing.state.value)


def stage_of(standing: Standing) -> Stage:
    if standing.was_cancelled:
        return Stage.RETRYING_SPENT if standing.spent or standing.confirming else Stage.RETRYING
    if standing.confirming:
        return Stage.CONFIRMING
    if standing.spent:
        return Stage.SPENT
    return Stage.DRAINING if standing.search_over else Stage.SEARCHING
