"""How much a place at a rung says about the end, learnt from where the leaders had stood there."""

from __future__ import annotations

import bisect
import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence

from hpod.model.plugins import Problem, TrialView
from hpod.model.states import TrialState
from hpod.model.trial import dominates
from hpod.search.history import has_score
from hpod.search.rungs import Standings, length_of, place_in

_LEADERS = 5
_CONSIDERED = 12  # of the best trials, some of which have not passed the rung
# The leaders were themselves chosen by their places, so the next one may well stand further back.
_MARGIN = 2.5
# A leader counts less by a factor of e for being this far behind the best, of the way to a typical start.
_FADING = 0.1
_MOST_COMPARED = 400  # with several objectives, where a place takes a look at each trial


def make_trust(problem: Problem) -> Trust:
    return Trust(problem) if len(problem.objectives) == 1 else ParetoTrust(problem)


class Trust:
    """It follows from the trials alone, so it needs no saving.

    Trials of different lengths are compared at like shares of them, by `stretch`. Its other methods take the
    steps and rungs of a stretched trial.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._standings = Standings()
        self._trials: dict[int, TrialView] = {}
        self._order: list[tuple[tuple[float, ...], int]] = []  # of the trials that can be best
        self._lengths: Counter[int] = Counter()  # of the completed ones
        #: Made by all trials together.
        self.steps = 0

    def stretch(self, trial: TrialView) -> int:
        """The power of two that makes it about as long as the longest trial that there can be."""
        if not self._problem.steps_parameter:
            return 1
        ratio = (self._problem.max_steps or 1) / (length_of(self._problem, trial) or 1)
        return 1 << max(0, round(math.log2(ratio)))

    def enter(self, trial: TrialView) -> TrialView:
        """Returns it stretched, and without a returned score, which may be of another metric."""
        if trial.step_losses:
            trial = dataclasses.replace(trial, losses=trial.step_losses)
        if (stretch := self.stretch(trial)) > 1:
            trial = dataclasses.replace(
                trial,
                step=trial.step * stretch,
                rungs={rung * stretch: loss for rung, loss in trial.rungs.items()},
                other_rungs={rung * stretch: losses for rung, losses in trial.other_rungs.items()},
            )
        if before := self._trials.get(trial.number):
            self._forget(before)
        self._trials[trial.number] = trial
        self._standings.enter(trial)
        self.steps += trial.step
        if _can_be_best(trial):
            bisect.insort(self._order, (trial.losses, trial.number))
            if trial.state is TrialState.COMPLETED:
                self._lengths[trial.step] += 1
        return trial

    def _forget(self, trial: TrialView) -> None:
        self.steps -= trial.step
        if _can_be_best(trial):
            del self._order[bisect.bisect_left(self._order, (trial.losses, trial.number))]
            if trial.state is TrialState.COMPLETED:
                self._lengths -= Counter([trial.step])

    @property
    def longest(self) -> int | None:
        """The most steps that a completed trial has made."""
        return max(self._lengths, default=None)

    def _best_first(self) -> Iterator[TrialView]:
        return (self._trials[number] for _, number in self._order)

    def front(self) -> list[TrialView]:
        """The trials that no other beats."""
        return list(itertools.islice(self._best_first(), 1))

    def field(self, trial: TrialView, rung: int) -> Sequence[float]:
        """The first objective's losses at the rung, in order."""
        return self._standings.field(trial, rung)

    def entrants(self, rung: int) -> int:
        return self._standings.entrants(rung)

    def place(self, trial: TrialView, rung: int) -> int:
        return place_in(self.field(trial, rung), trial.rungs[rung])

    def in_reach(self, rung: int) -> float:
        """How many places behind the rung's first a future leader may stand."""
        behind = (weight * (self.place(leader, rung) - 1) for leader, weight in self._leaders(rung))
        return _MARGIN * max(behind, default=0.0)

    def doubt(self, rung: int) -> float:
        """From 0, where the leaders were the rung's best, to 1, where any place may hold the winner."""
        return min(1.0, self.in_reach(rung) / max(1, self.entrants(rung)))

    def _leaders(self, rung: int) -> list[tuple[TrialView, float]]:
        """The best trials that went past the rung, and how much each counts."""
        considered = itertools.islice(self._best_first(), _CONSIDERED)
        leaders = [each for each in considered if _has_passed(each, rung)][:_LEADERS]
        if not leaders:
            return []
        best = leaders[0]
        starts = self.field(best, min(best.rungs))
        scale = _FADING * (starts[len(starts) // 2] - best.loss)
        return [(each, math.exp((best.loss - each.loss) / scale) if scale > 0 else 1.0) for each in leaders]


class ParetoTrust(Trust):
    """A trial's place is behind those that beat it in every objective, and the leaders are on the front."""

    _front: list[TrialView] | None = None

    def enter(self, trial: TrialView) -> TrialView:
        self._front = None
        return super().enter(trial)

    def front(self) -> list[TrialView]:
        if self._front is None:
            self._front = []
            # In this order a trial comes after all that beat it. The latest to join is the likeliest to.
            for trial in self._best_first():
                if not any(dominates(each.losses, trial.losses) for each in reversed(self._front)):
                    self._front.append(trial)
        return self._front

    def entrants(self, rung: int) -> int:
        return min(super().entrants(rung), _MOST_COMPARED)

    def place(self, trial: TrialView, rung: int) -> int:
        own = trial.losses_at(rung)
        if math.inf in own:
            return self.entrants(rung)
        entered = (each for each in reversed(self._trials.values()) if rung in each.rungs)
        compared = itertools.islice((each for each in entered if not each.discarded), _MOST_COMPARED)
        rivals = (each for each in compared if each.feasible or not trial.feasible)
        return 1 + sum(dominates(each.losses_at(rung), own) for each in rivals)

    def _leaders(self, rung: int) -> list[tuple[TrialView, float]]:
        passed = [each for each in self.front() if _has_passed(each, rung)]
        latest = sorted(passed, key=lambda each: each.number)[-_LEADERS:]
        return [(each, 1.0) for each in latest]


def _can_be_best(trial: TrialView) -> bool:
    is_out = not trial.feasible or trial.discarded or trial.state is TrialState.FAILED
    return not is_out and has_score(trial)


def _has_passed(trial: TrialView, rung: int) -> bool:
    return rung in trial.rungs and trial.step > rung
