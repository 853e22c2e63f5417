"""Why a trial is as it is, in sentences."""

from __future__ import annotations

from hpod.client.status import Status
from hpod.model.states import TrialState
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


def reasons(trial: Trial, status: Status) -> list[str]:
    said = []
    if trial.reason and trial.state in _OPENINGS:
        said.append(f"{_OPENINGS[trial.state]}: {trial.reason}")
    if trial.fate:
        said.append(f"It will be {trial.fate.state} at its next report: {trial.fate.reason}")
    if trial.state is TrialState.QUEUED:
        running = count(status.trials[TrialState.RUNNING.value], "trial")
        said.append(f"Waiting: {status.waiting or f'no worker has taken it yet, with {running} running'}")
    if len(trial.attempts) > 1:
        before, latest = trial.attempts[-2:]
        start = f"step {latest.from_step}" if latest.from_step else "the start"
        cause = before.reason or before.outcome.value
        said.append(f"Attempt {len(trial.attempts)} began from {start}, after the one before ended: {cause}")
    if trial.discarded:
        said.append("It is discarded, so it cannot be best and the searcher ignores it")
    elif not trial.feasible and trial.progress.reports:
        said.append("It breaks a constraint, so it cannot be best")
    if trial.state.ended and (caveat := caveats.of_weights(trial)):
        said.append(caveat.removesuffix("."))
    return said
