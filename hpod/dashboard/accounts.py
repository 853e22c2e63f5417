"""Time left, compute spent and compute saved."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Collection, Mapping
from typing import Any

from hpod.client.reading import BrokerSource
from hpod.client.status import Status
from hpod.model.states import ExperimentState, TrialState
from hpod.model.trial import Trial
from hpod.results.savings import savings
from hpod.spec.settings import Settings

_RECENT_TRIALS = 60


def share_used(status: Status, settings: Settings) -> float | None:
    """Of the budget that is nearest its end."""
    budgets = [
        (status.ended_trials, status.budget),
        (status.seconds, settings.time_budget_s),
        (status.steps, settings.step_budget),
    ]
    return max((min(1.0, used / budget) for used, budget in budgets if budget), default=None)


def recent_trials(source: BrokerSource, status: Status) -> list[Trial]:
    """The newest and the running ones, which set the pace. There are none while it stands still."""
    if status.state is not ExperimentState.RUNNING or status.waiting:
        return []
    total = sum(status.trials.values())
    newest = source.trials(range(max(0, total - _RECENT_TRIALS), total))
    found = {each.number: each for each in (*newest, *source.trials_in([TrialState.RUNNING]))}
    return list(found.values())


def seconds_left(status: Status, settings: Settings, recent: Collection[Trial], now: float) -> float | None:
    """Until the first budget ends. None if the experiment stands still, or nothing tells its pace yet."""
    if status.state is not ExperimentState.RUNNING or status.waiting:
        return None
    search = [_seconds_for_trials(status, settings, recent, now)]
    if not any(each.confirming for each in recent):
        if settings.time_budget_s:
            search.append(settings.time_budget_s - status.seconds)
        if settings.step_budget and status.steps:
            search.append(status.seconds * (settings.step_budget / status.steps - 1))
    known = [max(0.0, each) for each in search if each is not None]
    return min(known) + _seconds_to_confirm(status, settings, recent) if known else None


def _seconds_for_trials(
    status: Status, settings: Settings, recent: Collection[Trial], now: float
) -> float | None:
    lengths = {each.number: length for each in recent if (length := _length(each, settings)) is not None}
    if status.budget is None or not lengths:
        return None
    usual = statistics.fmean(lengths.values())
    begun = [each for each in recent if each.attempts and not each.state.ended]
    rests = [max(0.0, lengths.get(each.number, usual) - _spent(each, now)) for each in begun]
    others = max(0, status.budget - status.ended_trials - len(begun))
    shared_out = (sum(rests) + usual * others) / _places(status)
    return max([shared_out, *rests, usual if others else 0.0])


def _seconds_to_confirm(status: Status, settings: Settings, recent: Collection[Trial]) -> float:
    """For the runs of `confirm` that are not yet among the trials."""
    if settings.confirm is None or any(each.confirming for each in recent):
        return 0.0
    whole = (_length(each, settings) for each in recent if each.state is not TrialState.STOPPED)
    length = statistics.median([each for each in whole if each] or [0.0])
    return length * max(1.0, settings.confirm.top * settings.confirm.seeds / _places(status))


def _places(status: Status) -> int:
    return max(1, len(status.workers), status.trials[TrialState.RUNNING.value])


def _length(trial: Trial, settings: Settings) -> float | None:
    """The seconds that it took, or that it will take in all at the pace of its steps so far."""
    if trial.state.ended:
        return trial.seconds if trial.attempts else None
    max_steps = settings.max_steps_of(trial.params)
    if not (max_steps and trial.progress.step):
        return None
    return _spent(trial, trial.updated) * max_steps / trial.progress.step


def _spent(trial: Trial, now: float) -> float:
    return sum(max(0.0, (each.ended or now) - each.started) for each in trial.attempts)


def compute(
    trials: Collection[Trial], max_steps: Callable[[Mapping[str, Any]], int | None]
) -> dict[str, Any]:
    seconds = sum(_spent(each, each.updated) for each in trials)
    return {"seconds": seconds, **savings(trials, max_steps)}
