"""The searcher and the scheduler of a cross-validation, in which a step is a fold.

A trial reports the mean of its folds so far. Folds differ in difficulty far more than good candidates do in
quality, so trials are only ever compared on the same folds. The driver runs these, and loads no scikit-learn.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hpod.model.plugins import Decision, Finished, Problem, Result, Scheduler, Searcher, TrialView
from hpod.model.states import TrialState
from hpod.search.gp.searcher import AutoSearcher

#: The metric in which a trial gives an error that ends the whole search.
FATAL = "fatal_error"
_MOST_STARTUP = 8
_GAP = 0.45  # between candidates, as a share of the gap in an even grid of as many
_WIDEST_GAP = 0.15
_MOST_RUNGS = 10
# The runners-up whose folds show how much a difference from the leader varies.
_LEAST_RIVALS = 2
_MOST_RIVALS = 8


def _best_first(trials: Iterable[TrialView]) -> list[TrialView]:
    """Those that have a score from all folds."""
    whole = (
        each
        for each in trials
        if each.state is TrialState.COMPLETED and each.loss < math.inf and not each.discarded
    )
    return sorted(whole, key=lambda each: (each.loss, each.number))


def _known(number: int, window: int | None) -> float:
    """How many of the first trials a decision on trial `number` may draw on."""
    return math.inf if window is None else max(0, number - window + 1)


class FoldSearcher(Searcher):
    """hpod's default searcher, which sees a stopped trial with the mean that it was heading for.

    It keeps candidates apart: near copies of the leader tie with it, and so cost all folds and teach nothing.

    With a `window`, trial N waits for trial N - `window` and ignores the results of later ones. The search
    then does not depend on which worker is quicker.
    """

    def __init__(self, window: int | None = None) -> None:
        self._window = window

    def setup(self, problem: Problem) -> None:
        super().setup(problem)
        trials = problem.trials or math.inf
        ranges = sum((each.prior.size or math.inf) > 1 / _WIDEST_GAP for each in problem.space.parameters)
        self._gap = min(_WIDEST_GAP, _GAP * trials ** (-1 / max(1, ranges)))
        self._places: list[dict[str, float]] = []
        self._searcher = AutoSearcher(startup=int(min(_MOST_STARTUP, max(3, trials / 3))))
        self._searcher.setup(
            dataclasses.replace(problem, stops_early=False, max_steps=None, is_new=self._is_apart)
        )

    def _place(self, params: Mapping[str, Any]) -> dict[str, float]:
        return {name: self.problem.space[name].prior.to_unit(value) for name, value in params.items()}

    def _is_apart(self, params: Mapping[str, Any]) -> bool:
        place = self._place(params)
        return all(
            any(abs(unit - other.get(name, math.inf)) > self._gap for name, unit in place.items())
            for other in self._places
        )

    def suggest(self, number: int, trials: Sequence[TrialView]) -> Mapping[str, Any] | Finished | None:
        if any(FATAL in each.last for each in trials):
            return self.FINISHED
        known = [each for each in trials if each.number < _known(number, self._window)]
        if self._window and not all(each.state.ended for each in known):
            return None
        self._places += [self._place(each.params) for each in trials[len(self._places) :]]
        leader = next(iter(_best_first(known)), None)
        seen = [_as_whole(each, leader) if each.state.ended else _as_pending(each) for each in known]
        return self._searcher.suggest(number, [*seen, *map(_as_pending, trials[len(known) :])])


def _as_pending(trial: TrialView) -> TrialView:
    return TrialView(trial.number, trial.params, losses=(math.inf,))


def _as_whole(trial: TrialView, leader: TrialView | None) -> TrialView:
    if trial.state is not TrialState.STOPPED or leader is None or trial.step not in leader.rungs:
        return dataclasses.replace(trial, rungs={})
    loss = leader.loss + trial.loss - leader.rungs[trial.step]
    return dataclasses.replace(trial, state=TrialState.COMPLETED, losses=(loss,), rungs={})


class FoldScheduler(Scheduler):
    """Stops a trial that trails the leader, on the same folds, by over `margin` standard errors.

    `window` is the searcher's.
    """

    def __init__(self, margin: float, window: int | None = None) -> None:
        self._margin = margin
        self._window = window

    def setup(self, problem: Problem, trials: Sequence[TrialView]) -> None:
        super().setup(problem, trials)
        self._folds = problem.max_steps or 1
        self._ended = {each.number: each for each in trials if each.state.ended}

    def decision_steps(self) -> Sequence[int]:
        stride = math.ceil(self._folds / _MOST_RUNGS)
        return range(stride, self._folds, stride)

    def on_end(self, trial: TrialView) -> None:
        self._ended[trial.number] = trial

    def on_result(self, trial: TrialView, result: Result) -> Decision | None:
        known = _known(trial.number, self._window)
        ranked = _best_first(each for each in self._ended.values() if each.number < known)
        if result.rung is None or not ranked:
            return None
        if result.loss == math.inf:
            return Decision("stop", "one of its folds has no score, so it can have no mean")
        leader = ranked[0]
        rivals = ranked[1 : 1 + _MOST_RIVALS]
        # So whoever picks the best mean, over however many folds, never picks a stopped trial.
        if len(rivals) < _LEAST_RIVALS or result.loss <= leader.loss:
            return None
        done = result.rung
        spread = math.sqrt(statistics.fmean(self._spread(each, leader) ** 2 for each in rivals))
        allowed = self._margin * spread * math.sqrt(1 / done - 1 / self._folds)
        behind = result.loss - leader.rungs[done]
        if behind <= allowed:
            return None
        return Decision(
            "stop",
            f"over {done} of {self._folds} folds it was {behind:.3g} behind trial {leader.number}, "
            f"where {allowed:.3g} could still be made up",
        )

    def _spread(self, rival: TrialView, leader: TrialView) -> float:
        """The standard deviation of their difference on one fold."""
        mean = rival.loss - leader.loss
        surplus = {step: step * (rival.rungs[step] - leader.rungs[step] - mean) for step in leader.rungs}
        stretches = itertools.pairwise([(0, 0.0), *sorted(surplus.items()), (self._folds, 0.0)])
        squares = sum((after - before) ** 2 / (end - start) for (start, before), (end, after) in stretches)
        return math.sqrt(squares / len(surplus))
