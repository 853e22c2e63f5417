"""A space in Optuna's terms."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from hpod.spec.priors import Choices, Prior, Uniform
from hpod.spec.space import Space


@dataclass(frozen=True)
class _Axis:
    kind: str  # what follows `suggest_` in the name of Optuna's method
    arguments: dict[str, Any]
    encode: Callable[[Any], Any] = lambda value: value
    decode: Callable[[Any], Any] = lambda value: value


def _axis(prior: Prior) -> _Axis:
    """Samplers see real values wherever Optuna can express the prior, since their options may name some."""
    if isinstance(prior, Choices):
        # NaN equals nothing, so Optuna would not find it among its choices.
        simple = all(
            isinstance(each, (str, int, float, type(None))) and each == each for each in prior.values
        )
        if simple and len(set(prior.values)) == prior.size:  # to Optuna, True and 1 are one choice
            return _Axis("categorical", {"choices": prior.values})
        return _Axis("categorical", {"choices": tuple(range(prior.size))}, prior.index, prior.at)
    if isinstance(prior, Uniform) and prior.step is None:
        bounds = {"low": prior.low, "high": prior.high, "log": prior.log}
        return _Axis("int" if prior.discrete else "float", bounds)
    return _Axis("float", {"low": 0.0, "high": 1.0}, prior.to_unit, prior.from_unit)


class OptunaSpace:
    def __init__(self, space: Space) -> None:
        from optuna import distributions

        self._space = space
        self._axes = {each.name: _axis(each.prior) for each in space.parameters}
        self._distributions = {
            name: getattr(distributions, f"{axis.kind.title()}Distribution")(**axis.arguments)
            for name, axis in self._axes.items()
        }

    def suggest(self, trial: Any) -> dict[str, Any]:
        """Ask an Optuna trial for each parameter that is active."""
        params: dict[str, Any] = {}
        for each in self._space.parameters:
            if each.when is None or each.when.holds(self._space.constants | params):
                axis = self._axes[each.name]
                value = axis.decode(getattr(trial, f"suggest_{axis.kind}")(each.name, **axis.arguments))
                # Rounding may leave a value just outside its bounds.
                inside = each.prior.contains(value := each.prior.coerce(value))
                params[each.name] = value if inside else each.prior.from_unit(each.prior.to_unit(value))
        return params

    def encode(self, params: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Optuna's parameters, and their distributions."""
        encoded = {name: self._axes[name].encode(value) for name, value in params.items()}
        return encoded, {name: self._distributions[name] for name in params}
