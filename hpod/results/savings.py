"""The compute that early stopping saved."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Collection, Mapping
from typing import Any

from hpod.model.states import TrialState
from hpod.model.trial import Trial


def savings(
    trials: Collection[Trial], max_steps: Callable[[Mapping[str, Any]], int | None]
) -> dict[str, Any]:
    """Skipped steps are priced as those of completed trials: a stopped one's time is mostly its start."""
    completed = [each for each in trials if each.state is TrialState.COMPLETED and each.progress.step]
    stopped = [each for each in trials if each.state is TrialState.STOPPED]
    longest = max((each.progress.step for each in completed), default=0)
    skipped = sum(max(0, (max_steps(each.params) or longest) - each.progress.step) for each in stopped)
    pace = statistics.median(each.seconds / each.progress.step for each in completed) if completed else None
    return {
        "steps": sum(each.progress.step for each in trials),
        "stopped": len(stopped),
        "saved_steps": skipped,
        "saved_seconds": None if pace is None else skipped * pace,
    }
