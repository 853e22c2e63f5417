"""Searchers that ignore results: random draws and grids."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from hpod.model.plugins import Finished, Problem, Searcher, TrialView
from hpod.model.units import count
from hpod.spec.priors import Grid
from hpod.spec.values import identity

_DRAWS = 100


def generator(problem: Problem, purpose: str, number: int) -> random.Random:
    """The same stream for the same configuration, whichever driver asks and whatever ran before."""
    return random.Random(f"{problem.seed}:{purpose}:{number}")


def acceptable(problem: Problem, params: Mapping[str, Any]) -> bool:
    return problem.allows(params) and (not problem.space.finite or problem.is_new(params))


def draw(problem: Problem, rng: random.Random) -> dict[str, Any]:
    """An acceptable point if one turns up soon. Otherwise the caller's caller looks harder."""
    for _ in range(_DRAWS):
        params = problem.space.sample(rng)
        if acceptable(problem, params) and (not problem.space.is_open or problem.is_new(params)):
            break
    return params


class Sweep:
    """The combinations of the grid() axes in order, each once before any is used again."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._axes = [each.name for each in problem.space.parameters if isinstance(each.prior, Grid)]
        self._size = problem.space.grid_size or 1
        self._uses: Counter[Hashable] = Counter()
        self._counted = 0
        self._place = 0

    def describe(self) -> str:
        rest = len(self._axes) < len(self._problem.space.names)
        return f"sweeps {count(self._size, 'grid point')}" + ", drawing the other parameters" * rest

    def _key(self, params: Mapping[str, Any]) -> Hashable:
        return tuple((name, identity(params[name])) for name in self._axes if name in params)

    def next(self, number: int, trials: Sequence[TrialView]) -> dict[str, Any] | None:
        """None if no combination gives an acceptable point."""
        space = self._problem.space
        self._uses.update(self._key(each.params) for each in trials[self._counted :])
        self._counted = len(trials)
        draws = _DRAWS if len(self._axes) < len(space.names) else 1
        refused = 0
        while refused < self._size:
            rng = generator(self._problem, f"grid:{self._place}", number)
            used = False
            for _ in range(draws):
                params = space.grid_point(self._place, rng)
                if used := self._uses[self._key(params)] > self._place // self._size:
                    break
                if acceptable(self._problem, params):
                    return params
            refused = 0 if used else refused + 1
            self._place += 1
        return None


class RandomSearcher(Searcher):
    """Draws from the priors, and sweeps any grid() axes."""

    adaptive = False

    def setup(self, problem: Problem) -> None:
        super().setup(problem)
        self._sweep = None if problem.space.grid_size is None else Sweep(problem)

    def describe(self) -> str:
        return self._sweep.describe() if self._sweep else "draws from the priors"

    def suggest(self, number: int, trials: Sequence[TrialView]) -> Mapping[str, Any] | Finished | None:
        if self._sweep:
            params = self._sweep.next(number, trials)
            return self.FINISHED if params is None else params
        return draw(self.problem, generator(self.problem, "random", number))


class GridSearcher(RandomSearcher):
    """Sweeps the grid() axes or, without any, every point of a finite space."""

    def setup(self, problem: Problem) -> None:
        super().setup(problem)
        self._place = 0

    def describe(self) -> str:
        return super().describe() if self._sweep else f"sweeps {count(self.problem.space.size or 0, 'point')}"

    def suggest(self, number: int, trials: Sequence[TrialView]) -> Mapping[str, Any] | Finished | None:
        if self._sweep:
            return super().suggest(number, trials)
        while self._place < (self.problem.space.size or 0):
            if acceptable(self.problem, params := self.problem.space.point(self._place)):
                return params
            self._place += 1
        return self.FINISHED
