"""What a model may learn from the trials so far."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any

from hpod.model.plugins import TrialView
from hpod.model.states import TrialState
from hpod.spec.space import Space


class Changes:
    """Finds the trials that differ from the last look, without reading the others: a view never changes."""

    def __init__(self) -> None:
        self._seen: list[TrialView] = []

    def since(self, trials: Sequence[TrialView]) -> list[tuple[int, TrialView]]:
        """With their positions."""
        replaced = itertools.compress(itertools.count(), map(operator.is_not, self._seen, trials))
        changed = [(index, trials[index]) for index in (*replaced, *range(len(self._seen), len(trials)))]
        self._seen = list(trials)
        return changed


def is_bad(trial: TrialView) -> bool:
    """It crashed, never gave a finite score, or broke a constraint: a place to stay away from."""
    if trial.state is TrialState.FAILED:
        return True
    judged = trial.state in (TrialState.COMPLETED, TrialState.STOPPED)
    return judged and (math.inf in trial.losses or not trial.feasible)


def has_score(trial: TrialView) -> bool:
    return bool(trial.losses) and math.inf not in trial.losses


def fitting(space: Space, params: Mapping[str, Any]) -> dict[str, Any] | None:
    """The parameters that the space still has. None if one of them has a value that it no longer offers."""
    known = {name: space[name].prior.coerce(value) for name, value in params.items() if name in space}
    active = space.active(known)
    return active if all(space[name].prior.contains(value) for name, value in active.items()) else None
