"""A scrambled Sobol sequence, which covers the space more evenly than random draws."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from hpod.model.plugins import Problem, Searcher, TrialView
from hpod.search.sampling import acceptable, draw, generator

_BLOCK = 256


class QmcSearcher(Searcher):
    """Configuration N is the sequence's point N, or a random one if that is not allowed."""

    adaptive = False

    def setup(self, problem: Problem) -> None:
        super().setup(problem)
        self._block: tuple[int, list[list[float]]] = (-1, [])

    def describe(self) -> str:
        return "a scrambled Sobol sequence"

    def suggest(self, number: int, trials: Sequence[TrialView]) -> Mapping[str, Any]:
        problem = self.problem
        if problem.space.names and acceptable(
            problem, params := problem.space.from_unit(self._units(number))
        ):
            return params
        return draw(problem, generator(problem, "qmc", number))

    def _units(self, number: int) -> list[float]:
        from scipy.stats import qmc

        block, index = divmod(number, _BLOCK)
        if self._block[0] != block:
            seed = generator(self.problem, "scramble", 0).getrandbits(32)
            sequence = qmc.Sobol(len(self.problem.space.names), seed=seed)
            self._block = (
                block,
                (sequence.fast_forward(block * _BLOCK) if block else sequence).random(_BLOCK),
            )
        return list(self._block[1][index])
