"""Schedulers that stop the worse trials at each rung. None of them needs a checkpoint."""

from __future__ import annotations

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence

from hpod.model.plugins import Decision, Problem, Result, Scheduler, TrialView
from hpod.model.units import count
from hpod.search import options
from hpod.search.rungs import Standings, ladder, list_steps, place_in, stop

_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly over [0, 1), however few there are


class NoScheduler(Scheduler):
    def __init__(self, because: str = "") -> None:
        self._because = because

    def decision_steps(self) -> Sequence[int]:
        return ()

    def describe(self) -> str:
        return f"no early stopping, because {self._because}" if self._because else "no early stopping"


class RungScheduler(Scheduler):
    """Judges a trial at each rung by its score so far, against the others that came there."""

    def __init__(self, factor: float) -> None:
        self._factor = options.number("scheduler.factor", factor, 1.1)

    def setup(self, problem: Problem, trials: Sequence[TrialView]) -> None:
        super().setup(problem, trials)
        self._steps = ladder(problem, self._factor)
        self._brackets: dict[int, Standings] = defaultdict(Standings)
        for trial in trials:
            self.on_end(trial)

    def decision_steps(self) -> Sequence[int]:
        return self._steps

    def describe(self) -> str:
        if not self._steps:
            return "no early stopping, because min_steps leaves no rung below max_steps"
        return f"{self._rule()} at the rungs, {list_steps(self._steps)}"

    def on_end(self, trial: TrialView) -> None:
        self._brackets[self._bracket(trial)].enter(trial)

    def on_result(self, trial: TrialView, result: Result) -> Decision | None:
        if result.rung is None:
            return None
        bracket = self._bracket(trial)
        self._brackets[bracket].enter(trial)
        if trial.discarded or result.rung < self._steps[bracket]:
            return None
        field = self._brackets[bracket].field(trial, result.rung)
        loss = trial.rungs[result.rung]
        places = self._places(len(field))
        place = place_in(field, loss)
        if place <= places:
            return None
        return stop(self.problem, result.rung, loss, field[places - 1], f"place {place} of {len(field)}")

    def _bracket(self, trial: TrialView) -> int:
        """The index of the first rung at which it may be stopped."""
        return 0

    def _rule(self) -> str:
        raise NotImplementedError

    def _places(self, entrants: int) -> int:
        raise NotImplementedError


class Asha(RungScheduler):
    """Asynchronous successive halving: at each rung the best 1/factor of the trials so far go on."""

    def __init__(self, factor: float = 3) -> None:
        super().__init__(factor)

    def _rule(self) -> str:
        return f"the best 1/{self._factor:g} go on"

    def _places(self, entrants: int) -> int:
        return math.ceil(entrants / self._factor)


class Hyperband(Asha):
    """ASHA in brackets that start judging at ever later rungs, which gives slow starters a chance."""

    def __init__(self, factor: float = 3, brackets: int = 3) -> None:
        super().__init__(factor)
        self._count = options.whole("scheduler.brackets", brackets, 1)

    def _rule(self) -> str:
        return f"in each of {count(min(self._count, len(self._steps)), 'bracket')} {super()._rule()}"

    def _bracket(self, trial: TrialView) -> int:
        # Hyperband's shares, which give each bracket about the same compute.
        rungs = len(self._steps)
        shares = [self._factor**-each / (rungs - each + 1) for each in range(max(1, min(self._count, rungs)))]
        edges = list(itertools.accumulate(shares))
        return bisect.bisect_left(edges, (trial.number * _GOLDEN % 1) * edges[-1])


class Median(RungScheduler):
    """Stops a trial in the worse half of those that reached the same step, once there are `min_trials`."""

    def __init__(self, min_trials: int = 5) -> None:
        super().__init__(factor=1.3)
        self._least = options.whole("scheduler.min_trials", min_trials, 1)

    def _rule(self) -> str:
        return f"once {count(self._least, 'trial')} can be compared, the better half go on"

    def _places(self, entrants: int) -> int:
        return entrants if entrants < self._least else math.ceil(entrants / 2)
