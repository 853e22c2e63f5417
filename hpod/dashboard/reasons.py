"""Why a trial is as it is, in sentences."""

from __future__ import annotations

from hpod.client.status import Status
from hpod.model.states import ExperimentState, TrialState
from hpod.model.trial import Trial
from hpod.model.units import count
from hpod.results import caveats

_OPENINGS = {
    TrialState.STOPPED: "Stopped early",
    TrialState.FAILED: "Failed",
    TrialState.CANCELLED: "Cancelled",
    TrialState.PAUSED: "Paused",
    TrialState.COMPLETED: "Completed",
    TrialState.QUEUED: "Queued again",
}
_PAUSED = "the experiment is paused"


def in_hindsight(reason: str) -> str:
    """An attempt's reason is stored in the present tense, and outlasts the pause that it tells of."""
    return "the experiment was paused" if reason == _PAUSED else reason


def reason_of(trial: Trial) -> str:
    return trial.reason if trial.state is TrialState.PAUSED else in_hindsight(trial.reason)


def reasons(trial: Trial, status: Status) -> list[str]:
    """Each cause is named once."""
    said = []
    if trial.reason and trial.state in _OPENINGS:
        said.append(f"{_OPENINGS[trial.state]}: {reason_of(trial)}")
    if trial.fate and trial.fate.reason == _PAUSED and status.state is not ExperimentState.PAUSED:
        said.append("It will save at its next report and then go on, since a pause was asked for and lifted")
    elif trial.fate:
        said.append(f"It will be {trial.fate.state} at its next report: {trial.fate.reason}")
    if trial.state is TrialState.QUEUED:
        running = count(status.trials[TrialState.RUNNING.value], "trial")
        said.append(f"Waiting: {status.waiting or f'no worker has taken it yet, with {running} running'}")
    if len(trial.attempts) > 1:
        said.append(_restart(trial))
    if trial.discarded:
        said.append("It is discarded, so it cannot be best and the searcher ignores it")
    elif not trial.feasible and trial.progress.reports:
        said.append("It breaks a constraint, so it cannot be best")
    if trial.state.ended and (caveat := caveats.of_weights(trial)):
        said.append(caveat.removesuffix("."))
    return said


def _restart(trial: Trial) -> str:
    before, latest = trial.attempts[-2:]
    start = f"step {latest.from_step}" if latest.from_step else "the start"
    began = f"Attempt {len(trial.attempts)} began from {start}"
    if before.reason == _PAUSED:
        return f"{began}, after a pause"
    if before.reason and before.reason in trial.reason:
        return f"{began}, after the one before ended in the same way"
    return f"{began}, after the one before ended: {before.reason or before.outcome.value}"
