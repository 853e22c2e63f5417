"""Time left, compute spent and compute saved."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Collection, Mapping
from typing import Any

from hpod.client.status import Status
from hpod.model.states import ExperimentState, TrialState
from hpod.model.trial import Trial
from hpod.spec.settings import Settings


def progress(status: Status, settings: Settings) -> tuple[float | None, float | None]:
    """The share used of the budget that is nearest its end, and the seconds left at the pace so far."""
    budgets = [
        (status.ended_trials, status.budget),
        (status.seconds, settings.time_budget_s),
        (status.steps, settings.step_budget),
    ]
    share = max((min(1.0, used / budget) for used, budget in budgets if budget), default=None)
    if not share or not status.seconds or status.state is not ExperimentState.RUNNING:
        return share, None
    return share, status.seconds * (1 - share) / share


def compute(
    trials: Collection[Trial], max_steps: Callable[[Mapping[str, Any]], int | None]
) -> dict[str, Any]:
    """Skipped steps are priced as those of completed trials: a stopped one's time is mostly its start."""
    completed = [each for each in trials if each.state is TrialState.COMPLETED and each.progress.step]
    stopped = [each for each in trials if each.state is TrialState.STOPPED]
    longest = max((each.progress.step for each in completed), default=0)
    skipped = sum(max(0, (max_steps(each.params) or longest) - each.progress.step) for each in stopped)
    pace = statistics.median(each.seconds / each.progress.step for each in completed) if completed else None
    return {
        "seconds": sum(
            max(0.0, (attempt.ended or each.updated) - attempt.started)
            for each in trials
            for attempt in each.attempts
        ),
        "steps": sum(each.progress.step for each in trials),
        "stopped": len(stopped),
        "saved_steps": skipped,
        "saved_seconds": None if pace is None else skipped * pace,
    }
