"""The `optuna.Trial` that an objective gets. hpod samples and prunes, unless its study says otherwise."""

from __future__ import annotations

import copy
import pickle
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution, IntDistribution

from hpod.model.errors import InputError
from hpod.model.names import ABSENT
from hpod.model.ranges import Range
from hpod.model.values import plain
from hpod.runtime.main_rank import MainRank
from hpod.runtime.optuna_calls import Beginning, Call, dumps
from hpod.runtime.optuna_link import Link
from hpod.spec import ranges
from hpod.spec.values import brief, identity


class OptunaTrial(optuna.Trial):  # type: ignore[misc]
    def __init__(self, session: MainRank, study: Any, beginning: Beginning, link: Link | None) -> None:
        self.study = study
        self.storage = study._storage
        self._trial_id = beginning.trial._trial_id
        self._cached_frozen_trial = beginning.trial
        self._cached_frozen_trial.intermediate_values = {}  # those of a lost attempt come again
        self._session = session
        self._link = link
        self._beginning = beginning
        self._has_copies = False  # which may have asked the study for parameters

    def _suggest(self, name: str, distribution: Any) -> Any:
        """Every `suggest_*` of Optuna's comes here."""
        frozen = self._cached_frozen_trial
        if name in frozen.distributions:
            optuna.distributions.check_distribution_compatibility(frozen.distributions[name], distribution)
            if name not in self._session.answers.given:
                self._tell_hpod(name, distribution, frozen.params[name])
            return frozen.params[name]
        is_fixed = name in frozen.system_attrs.get("fixed_params", ())
        if self._link and (self._beginning.samples or is_fixed or self._has_copies):
            value = self._link.call(Call("session", "suggest", (name, distribution)))
            if isinstance(distribution, CategoricalDistribution):
                value = distribution.choices[value]
            self._tell_hpod(name, distribution, value)
        else:
            value = self._ask_hpod(name, distribution)
            self.storage.set_trial_param(
                self._trial_id, name, distribution.to_internal_repr(value), distribution
            )
        frozen.distributions[name] = distribution
        frozen.params[name] = value
        return value

    def _ask_hpod(self, name: str, distribution: Any, chosen: Any = ABSENT) -> Any:
        try:
            value = self._session.suggest(name, _range_of(distribution), chosen)
        except InputError as error:
            raise InputError(f"The parameter {name}: {error}") from None
        if not isinstance(distribution, CategoricalDistribution):
            return value
        labels = list(map(identity, ranges.labels(distribution.choices)))
        if identity(value) not in labels:
            raise InputError(f"The parameter {name} is {brief(value)}, which its choices lack. Add it there.")
        return distribution.choices[labels.index(identity(value))]

    def _tell_hpod(self, name: str, distribution: Any, value: Any) -> None:
        if isinstance(distribution, CategoricalDistribution):
            label = ranges.labels(distribution.choices)[int(distribution.to_internal_repr(value))]
        else:
            label = plain(value)
        self._ask_hpod(name, distribution, label)

    def report(self, value: float, step: int) -> None:
        values = self._cached_frozen_trial.intermediate_values
        known = len(values)
        super().report(value, step)
        if len(values) > known:
            self._session.report({self._session.objectives[0]: float(value)}, None, False)

    def should_prune(self) -> bool:
        if self._link and (self._beginning.prunes or len(self._beginning.directions) > 1):
            reported = list(self._cached_frozen_trial.intermediate_values)
            return bool(self._link.call(Call("session", "should_prune", (reported,))))
        return self._session.should_stop

    def set_user_attr(self, key: str, value: Any) -> None:
        """They go to the study at the end, since one may be a model or a list that is still to be filled."""
        self._cached_frozen_trial.user_attrs[key] = value
        if self._link and self._beginning.is_durable:  # a later run may look for it, to resume this trial
            self._link.call(Call("storage", "set_trial_user_attr", (self._trial_id, key, value)))

    @property
    def relative_params(self) -> dict[str, Any]:
        if self._link and self._beginning.samples:
            return dict(self._link.call(Call("session", "relative_params")))
        return {}

    @property
    def kept_attrs(self) -> dict[str, Any]:
        """`user_attrs`, without a copy."""
        return dict(self._cached_frozen_trial.user_attrs)

    def __deepcopy__(self, memo: Any) -> OptunaTrial:
        """Libraries copy the arguments of a model, and the copy must still report."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """As in Optuna, a copy in a file or in another process reaches the study only through a storage."""
        if self._link and self._beginning.is_durable:
            self._has_copies = True
            return pickle.loads, (self._link.call(Call("session", "pickled")),)
        frozen = copy.copy(self._cached_frozen_trial)
        frozen.user_attrs = {}  # they may hold the model that holds this trial
        return pickle.loads, (dumps(frozen, "The trial"),)


def _range_of(distribution: Any) -> Range:
    if isinstance(distribution, CategoricalDistribution):
        return ranges.one_of(ranges.labels(distribution.choices))
    kind = int if isinstance(distribution, IntDistribution) else float
    return ranges.numbers(kind, distribution.low, distribution.high, distribution.log, distribution.step)
