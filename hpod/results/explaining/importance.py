"""Which parameters matter: their total Sobol indices on the surface, which include interactions."""

from __future__ import annotations

import itertools

import numpy as np

from hpod.results.explaining.columns import Array
from hpod.results.explaining.surface import Surface

_DRAWS = 512
_MOST_MEASURED = 32  # parameters. The others are those that the model has found the least use for
_MOST_PAIRED = 4
_LEAST_PAIRED = 0.1  # of the importance
_TOGETHER = 0.6  # of the smaller one's effect


class Effects:
    """An effect is how much the prediction changes when a parameter is drawn afresh from its prior."""

    def __init__(self, surface: Surface) -> None:
        self._surface = surface
        self._names = surface.space.names
        self._draws, self._others = np.random.default_rng(0).random((2, _DRAWS, len(self._names)))
        self._before = self._redrawn()
        measured = np.argsort(surface.process.lengths, kind="stable")[:_MOST_MEASURED].tolist()
        self._changes = {column: self._redrawn(column) - self._before for column in measured}
        self._totals = {column: float(np.mean(each**2)) / 2 for column, each in self._changes.items()}

    def _redrawn(self, *columns: int) -> Array:
        units = self._draws.copy()
        units[:, columns] = self._others[:, columns]
        return self._surface.predict(self._surface.encoding.snap(units))

    def shares(self) -> dict[str, float]:
        """Largest first. They add up to 1."""
        whole = sum(self._totals.values()) or 1.0
        shares = {name: self._totals.get(column, 0.0) / whole for column, name in enumerate(self._names)}
        return dict(sorted(shares.items(), key=lambda each: -each[1]))

    def interactions(self) -> list[list[str]]:
        """The pairs in which most of what one does depends on the other, unless it exists only with it."""
        space = self._surface.space
        leading = [name for name, share in self.shares().items() if share >= _LEAST_PAIRED][:_MOST_PAIRED]
        return [
            [one, other]
            for one, other in itertools.combinations(leading, 2)
            if one not in space[other].needs and other not in space[one].needs
            if self._act_together(self._names.index(one), self._names.index(other))
        ]

    def _act_together(self, one: int, other: int) -> bool:
        surplus = self._redrawn(one, other) - self._before - self._changes[one] - self._changes[other]
        return float(np.mean(surplus**2)) / 4 > _TOGETHER * min(self._totals[one], self._totals[other])
