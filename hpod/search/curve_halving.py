"""The scheduler `auto`: successive halving that also looks at where each learning curve is heading."""

from __future__ import annotations

import bisect
import math
from collections.abc import Sequence

from hpod.model.plugins import Decision, Problem, Result, Scheduler, TrialView
from hpod.model.states import TrialState
from hpod.search.rungs import Standings, is_tie, ladder, list_steps, place_in, show, stop

_FEW_TRIALS = 100
_MOST_PLACES = 16
_STEPS_PER_DOUBT = 3
_PLATEAU = 0.05  # of what is still to be gained after a rung
# As shares of max_steps. An earlier step tells too little, and a later stop saves too little.
_FIRST_RUNG = 1 / 64
_LAST_RUNG = 3 / 4


class CurveHalving(Scheduler):
    """A trial goes on if it could still beat the leader, and is well placed or improving fast.

    It only ever stops trials, so it needs no checkpoints, and it counts steps, never seconds.
    """

    def setup(self, problem: Problem, trials: Sequence[TrialView]) -> None:
        super().setup(problem, trials)
        self._end = problem.max_steps or 0
        # With few trials a wrong stop loses much, and the steps it saves buy no further trial.
        self._gentle = problem.trials is not None and problem.trials <= _FEW_TRIALS
        first = self._end * _FIRST_RUNG * (1 + self._gentle)
        last = self._end * _LAST_RUNG
        self._steps = [each for each in ladder(problem, 2) if first <= each <= last]
        self._standings = Standings()
        self._live: dict[int, TrialView] = {}
        self._best_ended: list[TrialView] = []
        for trial in trials:
            self._note(trial)

    def decision_steps(self) -> Sequence[int]:
        return self._steps

    def describe(self) -> str:
        steps = self._steps[self._gentle :]
        if not steps:
            return "no early stopping, because max_steps leaves too few steps after min_steps"
        manner = "gently, as there are few trials" if self._gentle else "because max_steps is set"
        return f"stops trials that fall behind early ({manner}), at the rungs, {list_steps(steps)}"

    def on_end(self, trial: TrialView) -> None:
        self._note(trial)

    def _note(self, trial: TrialView) -> None:
        self._standings.enter(trial)
        self._live.pop(trial.number, None)
        if (
            not trial.feasible
            or trial.discarded
            or trial.state is TrialState.FAILED
            or math.isinf(trial.loss)
        ):
            return
        if trial.state.ended:
            self._best_ended = [min((trial, *self._best_ended), key=_order)]
        else:
            self._live[trial.number] = trial

    def on_result(self, trial: TrialView, result: Result) -> Decision | None:
        self._note(trial)
        rung = result.rung
        if rung is None or trial.discarded or self._is_spared(trial, rung):
            return None
        leader = min((*self._best_ended, *self._live.values()), key=_order, default=None)
        field = self._standings.field(trial, rung)
        loss = trial.rungs[rung]
        place = place_in(field, loss)
        places = self._places(len(field), rung)
        if leader is not None and leader.number == trial.number:
            return None
        if leader is not None and _is_on_plateau(loss, field, leader, rung):
            return None
        if (
            leader is not None
            and len(trial.rungs) > 1
            and place > min(places, self._safe_places(trial, rung))
        ):
            # Curves that drop late, as under a decaying learning rate, beat their own trend. So the bar is
            # never one that the leader itself would have missed.
            bar = max(leader.loss, self._reach(leader, rung) if rung in leader.rungs else -math.inf)
            if (reach := self._reach(trial, rung)) > bar:
                found = f"at rung {rung} its {self.problem.objectives[0].name} was {show(self.problem, loss)}"
                trend = f"heading for {show(self.problem, reach)} at best"
                threshold = f"the threshold was {show(self.problem, bar)} (from trial {leader.number})"
                return Decision("stop", f"{found}, {trend}, and {threshold}")
            if (loss + reach) / 2 < leader.loss:
                return None
        if leader is not None and rung in leader.rungs:
            # The worse the leader stood here, the less a place at this rung says about the end.
            places = max(places, 2 * bisect.bisect_left(field, leader.rungs[rung]))
        if place <= places:
            return None
        return stop(self.problem, rung, loss, field[places - 1], f"place {place} of {len(field)}")

    def _is_spared(self, trial: TrialView, rung: int) -> bool:
        """One trial in 8 passes its first rung, one in 32 its second too, and so on: some start slowly."""
        if self._gentle and len(trial.rungs) == 1:
            return True
        return bool((trial.number + 1) % (2 * 4 ** len(trial.rungs)) == 0)

    def _places(self, entrants: int, rung: int) -> int:
        if self._gentle:
            return max(2, math.ceil(entrants / 2))
        # A share alone would let ever more trials through as the suggestions get better.
        return max(1, int(min(entrants / 3, _MOST_PLACES / math.sqrt(rung / self._steps[0]))))

    def _safe_places(self, trial: TrialView, rung: int) -> float:
        """Those that go on whatever their trend. The longer the search, the more doubt it can pay for."""
        if self._gentle:
            return 2
        first = self._steps[0]
        return len(self._standings.field(trial, first)) * first / (rung * _STEPS_PER_DOUBT)

    def _reach(self, trial: TrialView, rung: int) -> float:
        """Its loss at max_steps if each doubling of the steps gained as much as the last. Most gain less."""
        loss = trial.rungs[rung]
        before = max((each for each in trial.rungs if each < rung), default=None)
        if before is None or math.isinf(loss):
            return loss
        pace = max(0.0, trial.rungs[before] - loss) / math.log(rung / before)
        return loss - pace * math.log(self._end / rung)


def _is_on_plateau(loss: float, field: Sequence[float], leader: TrialView, rung: int) -> bool:
    """The leader stood just there, or all that has happened up to the rung is nothing to what came after."""
    if is_tie(loss, leader.rungs.get(rung, leader.loss)):
        return True
    # Most curves are close at their first rung. It takes the leader's second to show that they stay so.
    start = [leader.rungs[each] for each in sorted(leader.rungs)[:2]]
    seen = [loss, field[0], field[len(field) // 2], *start]
    return max(seen) - min(seen) < _PLATEAU * (min(seen) - leader.loss)


def _order(trial: TrialView) -> tuple[float, int]:
    return trial.loss, trial.number
