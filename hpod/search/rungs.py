"""The steps at which trials are compared, and how they stood there."""

from __future__ import annotations

import bisect
import math
from collections import defaultdict
from collections.abc import Sequence

from hpod.model.plugins import Decision, Problem, TrialView

_ENDLESS = 10**12
_SHOWN = 14
_ROUNDING = 1e-6  # relative: a few last digits of a float32


def ladder(problem: Problem, factor: float) -> list[int]:
    """min_steps, and its multiples by `factor` below max_steps."""
    steps: list[int] = []
    exact: float = problem.min_steps
    while (step := round(exact)) < (problem.max_steps or _ENDLESS):
        if step not in steps[-1:]:
            steps.append(step)
        exact *= factor
    return steps


def list_steps(steps: Sequence[int]) -> str:
    shown = ", ".join(map(str, steps[:_SHOWN]))
    return f"step{'s' * (len(steps) > 1)} {shown}{', ...' * (len(steps) > _SHOWN)}"


def length_of(problem: Problem, trial: TrialView) -> int | None:
    """The trial's own max_steps."""
    length: int | None = trial.params.get(problem.steps_parameter or "", problem.max_steps)
    return length


def show(problem: Problem, loss: float) -> str:
    """A loss of the first objective as the value that the user reported."""
    return show_all(problem, [loss])


def show_all(problem: Problem, losses: Sequence[float]) -> str:
    return " and ".join(
        f"{objective.value(loss):.6g}" if math.isfinite(loss) else "not finite"
        for objective, loss in zip(problem.objectives, losses, strict=False)
    )


def stop(problem: Problem, rung: int, loss: float, threshold: float, detail: str) -> Decision:
    found = f"at rung {rung} its {problem.objectives[0].name} was {show(problem, loss)}"
    return Decision("stop", f"{found} and the threshold {show(problem, threshold)} ({detail})")


def is_tie(loss: float, other: float) -> bool:
    """Whether they differ by no more than rounding. Trials that have diverged do not tie."""
    return math.isfinite(loss) and math.isclose(loss, other, rel_tol=_ROUNDING)


def place_in(field: Sequence[float], loss: float) -> int:
    """Counted from 1. Trials that tie share the best of their places, since nothing tells them apart."""
    if not math.isfinite(loss):
        return len(field)
    return bisect.bisect_left(field, loss - abs(loss) * _ROUNDING) + 1


class Standings:
    """The sorted losses at each rung. They follow from the trials alone, so they need no saving."""

    def __init__(self) -> None:
        self._entered: dict[int, tuple[dict[int, float], bool]] = {}
        self._losses: dict[tuple[int, bool], list[float]] = defaultdict(list)

    def enter(self, trial: TrialView) -> None:
        entry = ({} if trial.discarded else dict(trial.rungs), trial.feasible)
        before = self._entered.get(trial.number, ({}, True))
        if entry == before:
            return
        for rung, loss in before[0].items():
            for only_feasible in {False, before[1]}:
                losses = self._losses[rung, only_feasible]
                del losses[bisect.bisect_left(losses, loss)]
        for rung, loss in entry[0].items():
            for only_feasible in {False, entry[1]}:
                bisect.insort(self._losses[rung, only_feasible], loss)
        self._entered[trial.number] = entry

    def entrants(self, rung: int) -> int:
        return len(self._losses[rung, False])

    def field(self, trial: TrialView, rung: int) -> Sequence[float]:
        """The losses that the trial is up against, its own included.

        One that meets the constraints is not pushed out by better ones that can never be best.
        """
        return self._losses[rung, trial.feasible]
