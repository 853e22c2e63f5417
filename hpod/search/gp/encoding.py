"""Points of a space as rows of numbers, for a model that measures distances."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpod.spec.priors import Choices, Prior
from hpod.spec.space import Space
from hpod.spec.values import is_number

Array = NDArray[np.float64]

_LISTED = 256  # a range with more values than this is as good as continuous
_TAIL = 1e-3  # the edge of the cube is a bound of a range, but a normal has none


class _Axis:
    """One parameter on [0, 1]. Choices that are all numbers lie in order; any others have no order."""

    def __init__(self, prior: Prior) -> None:
        self._prior = prior
        self._order: list[int] = []
        self.centres: Array | None = None
        self.unordered = False
        if isinstance(prior, Choices):
            numeric = all(is_number(each) and each == each for each in prior.values)
            self.unordered = not numeric and prior.size > 2
            self._order = sorted(range(prior.size), key=lambda each: prior.values[each] if numeric else each)
            self.centres = (np.arange(prior.size) + 0.5) / prior.size
        elif prior.size is not None and prior.size <= _LISTED:
            self.centres = np.array([prior.to_unit(prior.at(each)) for each in range(prior.size)])

    def unit(self, value: Any) -> float:
        if isinstance(self._prior, Choices):
            return (self._order.index(self._prior.index(value)) + 0.5) / len(self._order)
        return self._prior.to_unit(value)

    def value(self, unit: float) -> Any:
        if self._order:
            return self._prior.at(self._order[min(int(unit * len(self._order)), len(self._order) - 1)])
        return self._prior.from_unit(unit)

    def snap(self, units: Array) -> Array:
        if self.centres is not None:
            return self.centres[np.searchsorted((self.centres[1:] + self.centres[:-1]) / 2, units)]
        return np.clip(units, _TAIL, 1 - _TAIL) if self._prior.has_tails else units


class Encoding:
    """A row of *units* has a number in [0, 1] for each parameter, or NaN for one that is inactive."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._axes = [_Axis(each.prior) for each in space.parameters]
        self._columns = {name: column for column, name in enumerate(space.names)}
        widths = [
            len(each.centres) if each.unordered and each.centres is not None else 1 for each in self._axes
        ]
        self._widths = widths
        #: For each column of `features`, the parameter that it belongs to.
        self.owners = np.repeat(np.arange(len(widths)), widths)
        self.unordered = np.array([each.unordered for each in self._axes])

    def units(self, params: Mapping[str, Any]) -> Array:
        pairs = zip(self._space.names, self._axes, strict=True)
        return np.array([axis.unit(params[name]) if name in params else np.nan for name, axis in pairs])

    def params(self, units: Array) -> dict[str, Any]:
        triples = zip(self._space.names, self._axes, units.tolist(), strict=True)
        return self._space.active(
            {name: axis.value(unit if unit == unit else 0.5) for name, axis, unit in triples}
        )

    def snap(self, units: Array) -> Array:
        """The nearest points of the space, given rows without NaN."""
        snapped = np.column_stack([axis.snap(units[:, column]) for column, axis in enumerate(self._axes)])
        for column, parameter in enumerate(self._space.parameters):
            if parameter.when is None:
                continue
            needs = [self._columns[name] for name in parameter.needs if name in self._columns]
            cases, rows = np.unique(np.nan_to_num(snapped[:, needs], nan=-1), axis=0, return_inverse=True)
            holds = [parameter.when.holds(self._values(needs, case)) for case in cases]
            snapped[~np.array(holds)[rows.ravel()], column] = np.nan
        return snapped

    def _values(self, columns: list[int], units: Array) -> dict[str, Any]:
        return self._space.constants | {
            self._space.names[column]: self._axes[column].value(unit)
            for column, unit in zip(columns, units.tolist(), strict=True)
            if unit >= 0
        }

    def features(self, units: Array) -> Array:
        """Unordered choices are all equally far apart. An inactive parameter is in the middle."""
        if not self.unordered.any():
            return np.nan_to_num(units, nan=0.5)
        blocks = []
        for column, width in enumerate(self._widths):
            block = units[:, column, None]
            one_hot = (np.floor(block * width) == np.arange(width)) / 2 if width > 1 else None
            blocks.append(np.nan_to_num(block, nan=0.5) if one_hot is None else one_hot)
        return np.hstack(blocks)
