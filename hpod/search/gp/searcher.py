"""The searchers `gp` and `auto`. NumPy loads only once the first trials have results."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from hpod.model.plugins import Problem, Searcher, TrialView
from hpod.model.states import TrialState
from hpod.model.units import count
from hpod.search import options
from hpod.search.rungs import length_of
from hpod.search.sampling import draw, generator

if TYPE_CHECKING:
    from hpod.search.gp.acquisition import Acquisition

_EXPLORE = 0.05
_MOST_STARTUP = 8
_STARTUP_TRAININGS = 4
_CHEAP_STARTUP = 24
_CHEAP_EXPLORE = 0.35
_RECENT = 40


class GpSearcher(Searcher):
    """Expected improvement under a Gaussian process, after `startup` trials that spread over the space.

    A share of the later trials, `explore`, is drawn at random, so that a wrong model cannot trap the search.
    """

    def __init__(self, startup: int | None = None, explore: float | None = None) -> None:
        self._given_startup = None if startup is None else options.whole("searcher.startup", startup, 1)
        self._given_explore = None if explore is None else options.number("searcher.explore", explore, 0, 1)

    def setup(self, problem: Problem) -> None:
        super().setup(problem)
        self._startup = self._given_startup or self._default_startup()
        self._explore = _EXPLORE if self._given_explore is None else self._given_explore
        self._acquisition: Acquisition | None = None

    def _default_startup(self) -> int:
        usual = min(max(5, len(self.problem.space.names) + 2), 20)
        return min(usual, max(3, (self.problem.trials or 100) // 3))

    def _random_share(self, number: int, trials: Sequence[TrialView]) -> float:
        return self._explore

    def _weighs_cost(self) -> bool:
        return False

    def describe(self) -> str:
        start = f"after {count(self._startup, 'trial')} spread over the space"
        return f"a Gaussian process {start}, with {self._explore:.0%} random trials"

    def suggest(self, number: int, trials: Sequence[TrialView]) -> Mapping[str, Any]:
        problem = self.problem
        rng = generator(problem, "gp", number)
        # A warm start saves every other one of these. The rest show whether it holds here.
        is_saved = number % 2 == 0 and number + len(problem.warm_start) >= self._startup
        if number < self._startup and not (problem.warm_start and is_saved):
            params = self._spread(number)
            return params if problem.allows(params) and problem.is_new(params) else draw(problem, rng)
        is_drawn = rng.random() < self._random_share(number, trials)
        if problem.space.names and not is_drawn and self._has_results(trials):
            if self._acquisition is None:
                from hpod.search.gp.acquisition import Acquisition

                self._acquisition = Acquisition(problem, self._weighs_cost())
            for params in self._acquisition.candidates(trials, rng.getrandbits(64)):
                if problem.allows(params) and problem.is_new(params):
                    return params
        return draw(problem, rng)

    def _has_results(self, trials: Sequence[TrialView]) -> bool:
        return bool(self.problem.warm_start) or any(each.state.ended or each.rungs for each in trials)

    def _spread(self, number: int) -> dict[str, Any]:
        """A point of a Latin hypercube: each parameter visits each slice of its prior once."""
        units = []
        for name in self.problem.space.names:
            slices = generator(self.problem, f"slices:{name}", 0).sample(range(self._startup), self._startup)
            units.append((slices[number] + generator(self.problem, name, number).random()) / self._startup)
        return self.problem.space.from_unit(units)


class AutoSearcher(GpSearcher):
    """`gp`, with random trials counted in compute: the sooner bad guesses are stopped, the more it makes."""

    def _default_startup(self) -> int:
        return min(super()._default_startup(), _MOST_STARTUP)

    def describe(self) -> str:
        is_flexible = self.problem.stops_early and self._given_explore is None
        if not is_flexible or self._most_explore() == _EXPLORE:
            return super().describe()
        start = f"after at least {count(self._startup, 'trial')} spread over the space"
        return f"a Gaussian process {start}, with up to {self._most_explore():.0%} random trials"

    def _most_explore(self) -> float:
        # Where the number of trials is the limit, a stopped one is not cheap.
        return min(_CHEAP_EXPLORE, max(_EXPLORE, (self.problem.trials or math.inf) / 500))

    def _random_share(self, number: int, trials: Sequence[TrialView]) -> float:
        problem = self.problem
        if not problem.stops_early or self._given_explore is not None:
            return super()._random_share(number, trials)
        recent = trials[-_RECENT:]
        longest = max((each.step for each in recent), default=0)
        made = [min(1.0, each.step / (length_of(problem, each) or longest or 1)) for each in recent]
        is_early = number + len(problem.warm_start) < min(_CHEAP_STARTUP, (problem.trials or math.inf) / 5)
        if self._given_startup is None and is_early and sum(made) < _STARTUP_TRAININGS:
            return 1.0
        pairs = zip(recent, made, strict=True)
        saved = [
            (1 - share) * (each.state is TrialState.STOPPED) for each, share in pairs if each.state.ended
        ]
        cheapness = sum(saved) / max(1, len(saved))
        most = self._most_explore()
        least = max(_EXPLORE, most / 3)
        return least + (most - least) * cheapness**2

    def _weighs_cost(self) -> bool:
        """With steps, a slow configuration that is poor gets stopped, and a good one is worth its time."""
        problem = self.problem
        is_timed = problem.time_budget_s is not None and problem.trials is None
        return is_timed and problem.max_steps is None and not problem.stops_early
