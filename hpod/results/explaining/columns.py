"""The trials' parameters as arrays, whatever their priors."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpod.model.progress import finite
from hpod.model.trial import Trial
from hpod.spec.expressions import quote_name
from hpod.spec.values import write_value

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]

_MOST_CHOICES = 32  # of a parameter


class Columns:
    def __init__(self, trials: Sequence[Trial]) -> None:
        #: By the name that an expression has for the parameter. NaN where it is inactive.
        self.numbers: dict[str, Array] = {}
        #: By an expression such as `solver == "sgd"`, for the parameters that are not numbers.
        self.choices: dict[str, Mask] = {}
        for name in dict.fromkeys(name for each in trials for name in each.params):
            values = [each.params.get(name) for each in trials]
            self._add(quote_name(name), values, [name in each.params for each in trials])

    def _add(self, name: str, values: list[Any], present: list[bool]) -> None:
        kinds = set(map(type, itertools.compress(values, present)))
        if kinds <= {int, float}:
            numbers = np.array(list(map(finite, values)) if int in kinds else values, float)
            self.numbers[name] = np.where(np.isfinite(numbers), numbers, np.nan)
            return
        texts = np.array([write_value(each) for each in values])
        for text in np.unique(texts[present])[:_MOST_CHOICES]:
            self.choices[f"{name} == {text}"] = (texts == text) & present
