"""scikit-learn's `param_distributions` as a space, and a point of that space as an estimator's parameters."""

from __future__ import annotations

import contextlib
import itertools
import math
import numbers
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hpod.model.errors import InputError
from hpod.spec.distributions import as_prior
from hpod.spec.limits import MAX_INTEGER
from hpod.spec.priors import Choices, Prior, Uniform, parse_prior

_BRANCH = "distributions"  # the parameter that picks one of several dicts
_MOST_LABELS = 200
_LABEL_LENGTH = 60
_DRAWS_PER_CANDIDATE = 20


@dataclass(frozen=True)
class _Axis:
    """A space holds only plain values. So `prior` may give a label or a position, and `values` the object."""

    name: str
    prior: Prior
    values: Sequence[Any] | None = None

    def value(self, point: Mapping[str, Any]) -> Any:
        drawn = point[self.name]
        if self.values is None:
            return drawn
        return self.values[self.prior.index(drawn) if isinstance(self.prior, Choices) else drawn]


class Candidates:
    def __init__(self, distributions: Sequence[Mapping[str, Any]], n_iter: int, random_state: Any) -> None:
        if not distributions:
            raise InputError("param_distributions is an empty list. Give a dict, or a list of dicts.")
        self._branches: list[dict[str, _Axis]] = [{} for _ in distributions]
        taken = {_BRANCH, "prior", "when"}
        for number, branch in enumerate(distributions):
            for parameter, given in sorted(branch.items()):
                name = _free_name(f"{parameter}_{number}" if len(distributions) > 1 else parameter, taken)
                taken.add(name)
                try:
                    axis = _axis(name, given, n_iter * _DRAWS_PER_CANDIDATE, random_state)
                except InputError as error:
                    raise InputError(f"param_distributions[{parameter!r}]: {error}") from None
                self._branches[number][parameter] = axis

    @property
    def size(self) -> float:
        return sum(
            math.prod(axis.prior.size or math.inf for axis in branch.values()) for branch in self._branches
        )

    def space(self) -> dict[str, Any]:
        if len(self._branches) == 1:
            return {axis.name: axis.prior for axis in self._branches[0].values()}
        # As text, since numbers would be taken to lie in order.
        space: dict[str, Any] = {_BRANCH: [f"#{number}" for number in range(len(self._branches))]}
        for number, branch in enumerate(self._branches):
            condition = f'{_BRANCH} == "#{number}"'
            space |= {axis.name: {"prior": axis.prior, "when": condition} for axis in branch.values()}
        return space

    def params(self, point: Mapping[str, Any]) -> dict[str, Any]:
        branch = self._branches[int(point.get(_BRANCH, "#0").removeprefix("#"))]
        return {parameter: axis.value(point) for parameter, axis in branch.items()}


def _free_name(wanted: str, taken: Collection[str]) -> str:
    plain = re.sub(r"\W", "_", wanted)
    return next(name for count in itertools.count() if (name := plain + "_" * count) not in taken)


def _axis(name: str, given: Any, draws: int, random_state: Any) -> _Axis:
    if not hasattr(given, "rvs"):
        return _listed(name, given if isinstance(given, range) else list(given))
    with contextlib.suppress(InputError):
        if (prior := as_prior(given)) is not given:
            return _Axis(name, parse_prior(prior))
    # All that scikit-learn asks of a distribution is that it can be drawn from.
    return _listed(name, [given.rvs(random_state=random_state) for _ in range(draws)])


def _listed(name: str, values: Sequence[Any]) -> _Axis:
    if not values:
        raise InputError("the list is empty. Give one value or more.")
    are_numbers = isinstance(values, range) or all(map(_is_number, values))
    if are_numbers and not isinstance(values, range):
        values = sorted(values)  # so that the searcher can tell which lie near each other
    if len(values) > _MOST_LABELS:
        return _Axis(name, Uniform(0, len(values) - 1, discrete=True), values)
    labels = [_label(each) for each in values]
    if len(set(labels)) == len(labels):
        return _Axis(name, Choices(labels), values)
    if are_numbers:
        return _Axis(name, Uniform(0, len(values) - 1, discrete=True), values)
    return _Axis(name, Choices([f"#{index} {each}" for index, each in enumerate(labels)]), values)


def _is_number(value: Any) -> bool:
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return is_real and abs(value) <= MAX_INTEGER


def _label(value: Any) -> Any:
    """What hpod's own tables show."""
    if _is_number(value):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if value is None or isinstance(value, bool):
        return value
    return " ".join(str(value).split())[:_LABEL_LENGTH]
