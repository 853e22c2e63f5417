"""SciPy's and Optuna's distributions as priors. Neither library is imported to recognise one."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping
from typing import Any

from hpod.model.errors import InputError, did_you_mean
from hpod.spec.priors import TAIL, Choices, Normal, Prior, Uniform
from hpod.spec.values import brief, is_number, write_value

_EXAMPLE = "scipy(beta, {a: 2, b: 5})"


class Scipy(Prior):
    """A distribution of `scipy.stats` that has no prior of its own, by its name and its arguments."""

    has_tails = True

    def __init__(self, name: str, arguments: Mapping[str, float]) -> None:
        from scipy import stats

        families = {
            known: each
            for known, each in vars(stats).items()
            if isinstance(each, (stats.rv_continuous, stats.rv_discrete))
        }
        if not isinstance(name, str) or name not in families:
            advice = did_you_mean(str(name), families) or f" Write it like {_EXAMPLE}."
            raise InputError(f"scipy.stats has no distribution {brief(name)}.{advice}")
        family = families[name]
        if not isinstance(arguments, Mapping) or not all(map(is_number, arguments.values())):
            raise InputError(
                f"{name} needs one number for each argument, got {brief(arguments)}. Try {_EXAMPLE}."
            )
        names = _argument_names(family)
        if not set(names) - {"loc", "scale"} <= arguments.keys() <= set(names):
            raise InputError(f"{name} takes {', '.join(names)}, got {brief(arguments)}.")
        self._law = family(**arguments)
        self._low, self._high = map(float, self._law.support())
        if math.isnan(self._low):
            raise InputError(f"{name} is not defined for {brief(arguments)}. See scipy.stats.{name}.")
        self._discrete = isinstance(family, stats.rv_discrete)
        if self._discrete and math.isfinite(self._high - self._low):
            self.size = int(self._high - self._low) + 1
        written = ", ".join(f"{each}: {write_value(arguments[each])}" for each in names if each in arguments)
        self.text = f"scipy({name}, {{{written}}})"

    def _at(self, index: int) -> int:
        return int(self._low) + index

    def from_unit(self, unit: float) -> Any:
        return self.coerce(float(self._law.ppf(min(max(float(unit), TAIL), 1 - TAIL))))

    def to_unit(self, value: Any) -> float:
        above = float(self._law.cdf(value))
        return (float(self._law.cdf(value - 1)) + above) / 2 if self._discrete else above

    def contains(self, value: Any) -> bool:
        is_inside = is_number(value) and abs(value) < math.inf and self._low <= value <= self._high
        return is_inside and (isinstance(value, int) or not self._discrete)

    def coerce(self, value: Any) -> Any:
        value = super().coerce(value)
        return int(value) if self._discrete and isinstance(value, float) and value.is_integer() else value


def as_prior(given: Any) -> Any:
    """The prior or the list of choices for another library's distribution. Anything else as it is."""
    optuna = sys.modules.get("optuna.distributions")
    if optuna and isinstance(given, optuna.BaseDistribution):
        return _from_optuna(given, optuna)
    stats = sys.modules.get("scipy.stats")
    if stats and any(each.__module__.startswith("scipy.stats") for each in type(given).__mro__):
        return _from_scipy(given, stats)
    return given


def _from_optuna(given: Any, optuna: Any) -> Any:
    if isinstance(given, optuna.CategoricalDistribution):
        return list(given.choices)
    if given.single():
        return [given.low]
    is_whole = isinstance(given, optuna.IntDistribution)
    return Uniform(given.low, given.high, given.log, is_whole, given.step)


def _from_scipy(given: Any, stats: Any) -> Any:
    if type(given) is getattr(stats, "Uniform", None):
        return Uniform(_number(given.a), _number(given.b))
    if type(given) is getattr(stats, "Normal", None) or type(given).__name__ == "StandardNormal":
        return Normal(_number(given.mean()), _number(given.standard_deviation()))
    family = getattr(given, "dist", given)
    if hasattr(family, "xk"):  # rv_discrete(values=...)
        shift = _arguments(given, family).get("loc", 0)
        possible = family.pk > 0
        return Choices((family.xk[possible] + shift).tolist(), family.pk[possible].tolist())
    name = getattr(family, "name", "")
    if type(getattr(stats, name, None)) is not type(family):
        raise InputError(
            f"a {type(given).__name__} cannot be stored. Use a distribution of one number that "
            "scipy.stats has by name, such as scipy.stats.beta(2, 5), or list some draws from this one."
        )
    return _simplest(name, _arguments(given, family))


def _simplest(name: str, arguments: dict[str, Any]) -> Any:
    general = Scipy(name, arguments)
    start = arguments.get("loc", 0)
    scale = arguments.get("scale", 1)
    if name == "uniform":
        return Uniform(start, start + scale)
    if name == "norm":
        return Normal(start, scale)
    if name in ("loguniform", "reciprocal") and not start:
        return Uniform(arguments["a"] * scale, arguments["b"] * scale, log=True)
    if general.size == 1:
        return [general.at(0)]
    if name == "randint":
        return Uniform(start + arguments["low"], start + arguments["high"] - 1, discrete=True)
    return general


def _argument_names(family: Any) -> list[str]:
    shapes = family.shapes.replace(",", " ").split() if family.shapes else []
    return [*shapes, "loc", *([] if hasattr(family, "pmf") else ["scale"])]


def _arguments(given: Any, family: Any) -> dict[str, Any]:
    """A family that has not been called, such as `scipy.stats.expon`, has none."""
    by_position = zip(_argument_names(family), getattr(given, "args", ()), strict=False)
    return {name: _number(each) for name, each in (*by_position, *getattr(given, "kwds", {}).items())}


def _number(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value
