"""Schedulers that stop the worse trials at each rung. None of them needs a checkpoint."""

from __future__ import annotations

import bisect
import math
from collections.abc import Sequence

from hpod.model.plugins import Decision, Problem, Result, Scheduler, TrialView
from hpod.search import options
from hpod.search.rungs import Standings, ladder, list_steps, show


class NoScheduler(Scheduler):
    def __init__(self, because: str = "") -> None:
        self._because = because

    def decision_steps(self) -> Sequence[int]:
        return ()

    def describe(self) -> str:
        return f"no early stopping, because {self._because}" if self._because else "no early stopping"


class Asha(Scheduler):
    """Asynchronous successive halving: at each rung the best 1/factor of the trials so far go on."""

    def __init__(self, factor: float = 3) -> None:
        self._factor = options.number("scheduler.factor", factor, 1.1)

    def setup(self, problem: Problem, trials: Sequence[TrialView]) -> None:
        super().setup(problem, trials)
        self._steps = ladder(problem, self._factor)
        self._standings = Standings()
        for trial in trials:
            self._standings.enter(trial)

    def decision_steps(self) -> Sequence[int]:
        return self._steps

    def describe(self) -> str:
        if not self._steps:
            return "no early stopping, because min_steps leaves no rung below max_steps"
        return f"the best 1/{self._factor:g} go on at the rungs, {list_steps(self._steps)}"

    def on_end(self, trial: TrialView) -> None:
        self._standings.enter(trial)

    def on_result(self, trial: TrialView, result: Result) -> Decision | None:
        self._standings.enter(trial)
        if result.rung is None or trial.discarded:
            return None
        field, loss = self._standings.field(trial, result.rung), trial.rungs[result.rung]
        places = math.ceil(len(field) / self._factor)
        place = bisect.bisect_left(field, loss) + 1
        if place <= places and math.isfinite(loss):
            return None
        name = self.problem.objectives[0].name
        return Decision(
            "stop",
            f"at rung {result.rung} its {name} was {show(self.problem, loss)}, "
            f"place {place} of {len(field)}; the threshold was {show(self.problem, field[places - 1])}",
        )
