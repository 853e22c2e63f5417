"""One parameter of a W&B sweep, as a constant or a prior, with notes on where the meaning differs."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from hpod.model.errors import InputError, did_you_mean
from hpod.spec.priors import Choices, Normal, Prior, Uniform
from hpod.spec.values import brief, identity, is_number, read_word

_RANGES = ("uniform", "log_uniform", "log_uniform_values")
_BELLS = ("normal", "log_normal", "beta")
_DISTRIBUTIONS = (
    *("constant", "categorical", "categorical_w_probabilities", "int_uniform"),
    *("inv_log_uniform", "inv_log_uniform_values"),
    *(prefix + name for prefix in ("", "q_") for name in _RANGES + _BELLS),
)


@dataclass
class Converted:
    prior: Prior  # a constant is a single choice
    constant: bool = False
    notes: list[str] = field(default_factory=list)


def convert_parameter(written: Any, grid: bool) -> Converted:
    if not isinstance(written, dict):
        raise InputError(f"expected value, values, or min and max, got {brief(written)}.")
    reader = _Reader(written, grid)
    prior = reader.prior()
    reader.notes += [f"Not used: {key}: {brief(value)}." for key, value in reader.unread.items()]
    if grid and prior.size is None:
        raise InputError("a grid cannot sweep a continuous range. Give values, or use method: random.")
    return Converted(prior, reader.kind == "constant", reader.notes)


class _Reader:
    def __init__(self, written: dict[str, Any], grid: bool) -> None:
        self.unread = dict(written)
        self._grid = grid
        self.notes: list[str] = []
        self.kind = str(self.unread.pop("distribution", None) or self._implied_kind())

    def _implied_kind(self) -> str:
        if "value" in self.unread:
            return "constant"
        if "values" in self.unread:
            return "categorical"
        if not all(isinstance(read_word(str(self.unread.get(key))), int) for key in ("min", "max")):
            return "uniform"
        self.notes.append("Whole numbers only, as in W&B, because both bounds are whole.")
        return "int_uniform"

    def _take(self, key: str) -> Any:
        if key not in self.unread:
            raise InputError(f"{key} is missing. Give value, values, or min and max.")
        return self.unread.pop(key)

    def _number(self, key: str, default: float | None = None) -> float:
        value = self._take(key) if default is None else self.unread.pop(key, default)
        value = read_word(value) if isinstance(value, str) else value
        if not is_number(value) or not abs(value) < 1e300:
            raise InputError(f"{key} must be a finite number, got {brief(value)}.")
        return value

    def prior(self) -> Prior:
        if self.kind not in _DISTRIBUTIONS:
            raise InputError(f"{self.kind} is no W&B distribution.{did_you_mean(self.kind, _DISTRIBUTIONS)}")
        if self.kind == "constant":
            return Choices([self._take("value")])
        if self.kind.startswith("categorical"):
            return self._choices()
        if self.kind == "normal":
            return Normal(self._number("mu", 0), self._number("sigma", 1))
        law = self.kind.removeprefix("q_")
        try:
            low, high = self._likely_range(law) if law in _BELLS else self._range(law)
        except (OverflowError, ZeroDivisionError):
            raise InputError(
                f"the numbers of {self.kind} are exponents, and these are too large. "
                "For values use log_uniform_values."
            ) from None
        if law != self.kind:
            return self._multiples(low, high, "log" in law)
        return Uniform(low, high, log="log" in law, discrete=law == "int_uniform")

    def _choices(self) -> Prior:
        values = self._take("values")
        if not isinstance(values, list):
            raise InputError(f"values must be a list, got {brief(values)}.")
        if any(isinstance(each, str) and each.count("(") > each.count(")") for each in values):
            self.notes.append("EDIT: YAML has cut tuples at their commas. Write each as a list, like [1, 2].")
        weights = self.unread.pop("probabilities", [1] * len(values))
        if not isinstance(weights, list) or len(weights) != len(values) or not all(map(is_number, weights)):
            raise InputError("probabilities must be a list with one number for each value.")
        distinct: dict[Hashable, Any] = {}
        totals: dict[Hashable, float] = {}
        for value, weight in zip(values, weights, strict=True):
            if weight == 0:
                self.notes.append(f"{brief(value)} is left out, since its probability is 0.")
                continue
            key = identity(value)
            if key in distinct:
                effect = "runs once" if self._grid else "is listed once, with the sum of its weights"
                self.notes.append(f"{brief(value)} was repeated; it {effect}.")
            distinct[key] = value
            totals[key] = totals.get(key, 0) + weight
        return Choices(list(distinct.values()), list(totals.values()))

    def _range(self, law: str) -> tuple[float, float]:
        low = self._number("min")
        high = self._number("max")
        if low >= high:
            raise InputError(f"min must be below max, got {low} and {high}.")
        if law not in ("log_uniform", "inv_log_uniform"):
            return low, high
        low, high = (low, high) if law == "log_uniform" else (-high, -low)
        self.notes.append(f"{self.kind} takes exponents; these bounds are exp({low}) and exp({high}).")
        return _rounded(math.exp(low)), _rounded(math.exp(high))

    def _likely_range(self, law: str) -> tuple[float, float]:
        """Two standard deviations to either side, for the laws that hpod lacks."""
        if law == "beta":
            a = self._number("a", 1)
            b = self._number("b", 1)
            if min(a, b) <= 0:
                raise InputError(f"a and b must be above 0, got {a} and {b}.")
            if a == b == 1:
                return 0, 1
            mean = a / (a + b)
            spread = 2 * math.sqrt(mean * (1 - mean) / (a + b + 1))
            written = f"a={a}, b={b}"
            low = max(mean - spread, 0)
            high = min(mean + spread, 1)
        else:
            mu = self._number("mu", 0)
            sigma = self._number("sigma", 1)
            if sigma <= 0:
                raise InputError(f"sigma must be above 0, got {sigma}.")
            written = f"mu={mu}, sigma={sigma}"
            low = mu - 2 * sigma
            high = mu + 2 * sigma
            if law == "log_normal":
                low = math.exp(low)
                high = math.exp(high)
        self.notes.append(
            f"hpod has no {self.kind}({written}); this range spans two standard deviations to either side."
        )
        return _rounded(low), _rounded(high)

    def _multiples(self, low: float, high: float, log: bool) -> Prior:
        q = self._number("q", 1)
        if q <= 0:
            raise InputError(f"q must be above 0, got {q}.")
        step, start, end = (Fraction(repr(each)) for each in (q, low, high))
        if self._grid:
            first = start
            last = start + (math.ceil((end - start) / step) - 1) * step
            self.notes.append(f"As in W&B's grid, the steps leave out max, {high}.")
        else:
            first = math.floor(start / step + Fraction(1, 2)) * step
            last = max(math.ceil(end / step - Fraction(1, 2)) * step, first)
            if log and first == 0:
                first = step
                last = max(last, step)
                self.notes.append("W&B could round down to 0, which a log scale leaves out.")
            elif (first, last) != (start, end):
                self.notes.append(f"The bounds, {low} and {high}, are rounded to multiples of q as in W&B.")
            self.notes.append("W&B rounds a draw, which gives each end half a step; here it has a whole one.")
        whole = first.denominator == step.denominator == 1
        cast = int if whole else float
        if first == last:
            return Choices([cast(first)])
        return Uniform(cast(first), cast(last), log=log, discrete=whole, step=cast(step))


def _rounded(number: float) -> float:
    return float(f"{number:.6g}")
