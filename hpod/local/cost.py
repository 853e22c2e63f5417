"""What a whole search will cost, going by one trial."""

from __future__ import annotations

import math
from dataclasses import dataclass

from hpod.local.rehearsal import Rehearsal
from hpod.model.states import Outcome
from hpod.spec.settings import Settings


@dataclass(frozen=True)
class Cost:
    """With no trial stopped early. None is for what has no bound, or cannot be told."""

    workers: int
    trial_seconds: float | None
    trials: int | None
    compute_seconds: float | None
    seconds: float | None  # on the clock


def seconds_per_step(seen: Rehearsal) -> float | None:
    """Without the first step, which includes the start."""
    if len(seen.steps) < 2 or seen.progress.fold:
        return None
    first, began = seen.steps[0]
    last, ended = seen.steps[-1]
    return (ended - began) / (last - first)


def estimate(settings: Settings, seen: Rehearsal, workers: int) -> Cost:
    workers = min(workers, settings.max_concurrent or workers)
    trial_s = _trial_seconds(settings, seen)
    trials = _trials(settings, seen)
    if trials is None or trial_s is None:
        budget_s = settings.time_budget_s
        return Cost(workers, trial_s, trials, budget_s and budget_s * workers, budget_s)
    clock_s = min(math.ceil(trials / workers) * trial_s, settings.time_budget_s or math.inf)
    return Cost(workers, trial_s, trials, min(trials * trial_s, clock_s * workers), clock_s)


def _trial_seconds(settings: Settings, seen: Rehearsal) -> float | None:
    if seen.end.outcome is Outcome.COMPLETED:
        return seen.seconds
    step_s = seconds_per_step(seen)
    max_steps = settings.max_steps_of(seen.params)
    if step_s is None or max_steps is None:
        return None
    step, seconds = seen.steps[-1]
    return seconds + step_s * max(0, max_steps - step)


def _trials(settings: Settings, seen: Rehearsal) -> int | None:
    size = settings.space.size if settings.space.names else None  # its code may ask for parameters
    bounds = [each * settings.repeats for each in (settings.trials, size) if each is not None]
    steps = (
        seen.progress.step if seen.end.outcome is Outcome.COMPLETED else settings.max_steps_of(seen.params)
    )
    if settings.step_budget and steps:
        bounds.append(math.ceil(settings.step_budget / steps))
    if not bounds:
        return None
    return min(bounds) + (settings.confirm.top * settings.confirm.seeds if settings.confirm else 0)
