"""The searchers `gp` and `auto`. NumPy loads only once the first trials have results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from hpod.model.plugins import Problem, Searcher, TrialView
from hpod.model.units import count
from hpod.search import options
from hpod.search.sampling import draw, generator

if TYPE_CHECKING:
    from hpod.search.gp.acquisition import Acquisition

_CHEAP_STARTUP = 24
_CHEAP_EXPLORE = 0.25


class GpSearcher(Searcher):
    """Expected improvement under a Gaussian process, after `startup` trials that spread over the space.

    A share of the later trials, `explore`, is drawn at random, so that a wrong model cannot trap the search.
    """

    def __init__(self, startup: int | None = None, explore: float | None = None) -> None:
        self._given_startup = None if startup is None else options.whole("searcher.startup", startup, 1)
        self._given_explore = None if explore is None else options.number("searcher.explore", explore, 0, 1)

    def setup(self, problem: Problem) -> None:
        super().setup(problem)
        startup, explore = self._defaults()
        self._startup = self._given_startup or startup
        self._explore = explore if self._given_explore is None else self._given_explore
        self._acquisition: Acquisition | None = None

    def _defaults(self) -> tuple[int, float]:
        usual = min(max(5, len(self.problem.space.names) + 2), 20)
        return min(usual, max(3, (self.problem.trials or 100) // 3)), 0.05

    def describe(self) -> str:
        start = f"after {count(self._startup, 'trial')} spread over the space"
        return f"a Gaussian process {start}, with {self._explore:.0%} random trials"

    def suggest(self, number: int, trials: Sequence[TrialView]) -> Mapping[str, Any]:
        problem = self.problem
        rng = generator(problem, "gp", number)
        if number + len(problem.warm_start) < self._startup:
            params = self._spread(number)
            return params if problem.allows(params) and problem.is_new(params) else draw(problem, rng)
        if problem.space.names and rng.random() >= self._explore and self._has_results(trials):
            if self._acquisition is None:
                from hpod.search.gp.acquisition import Acquisition

                # Trials that were cut short make the model surer of a region than it should be.
                self._acquisition = Acquisition(problem, boldness=1 + 4 * min(self._explore, _CHEAP_EXPLORE))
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
    """`gp`, exploring more where a bad guess is stopped early and the number of trials is no limit."""

    def _defaults(self) -> tuple[int, float]:
        startup, explore = super()._defaults()
        problem = self.problem
        if not problem.stops_early:
            return startup, explore
        trials = problem.trials or 1000
        return max(startup, min(_CHEAP_STARTUP, trials // 5)), min(_CHEAP_EXPLORE, max(explore, trials / 500))
