"""What one parameter is drawn from. Every prior maps the unit interval onto its values."""

from __future__ import annotations

import abc
import bisect
import copy
import functools
import itertools
import math
import re
from collections.abc import Callable, Hashable, Sequence
from fractions import Fraction
from statistics import NormalDist
from typing import Any

from hpod.model.errors import InputError, did_you_mean
from hpod.model.kinds import as_json
from hpod.spec import advice
from hpod.spec.calls import parse_call
from hpod.spec.limits import MAX_INTEGER
from hpod.spec.values import brief, identity, is_number, refuse_lookalikes, write_value

_LARGEST = 1e300  # leaves room for the width of a range, and for a normal's tails
TAIL = 1e-15


class Prior(abc.ABC):
    text: str  # canonical: `parse_prior` reads it back, and equal priors have the same
    size: int | None = None  # how many values it has; None: a continuum
    has_tails = False  # the ends of the unit interval lie far from its usual values

    @abc.abstractmethod
    def from_unit(self, unit: float) -> Any:
        """The inverse of the cumulative distribution, for `unit` in [0, 1]."""

    @abc.abstractmethod
    def to_unit(self, value: Any) -> float:
        """Undo `from_unit`. One of finitely many values gives the middle of its share."""

    @abc.abstractmethod
    def contains(self, value: Any) -> bool: ...

    def at(self, index: int) -> Any:
        """Value number `index` of a finite prior."""
        if self.size is None or not 0 <= index < self.size:
            raise IndexError(f"{self.text} has no value number {index}")
        return self._at(index)

    def _at(self, index: int) -> Any:
        raise NotImplementedError

    def coerce(self, value: Any) -> Any:
        """A number in the type that this prior gives: 0.0 for 0, or 3 for 3.0. Anything else as it is."""
        return float(value) if _is_finite(value) else value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prior) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return self.text


def _is_finite(value: Any) -> bool:
    return is_number(value) and abs(value) <= _LARGEST


def _require_numbers(kind: str, *values: Any) -> None:
    for value in values:
        if not _is_finite(value):
            raise InputError(f"{kind} needs finite numbers, got {brief(value)}. Write them like 0.5 or 1e-4.")


def _clamp(unit: float) -> float:
    return min(max(float(unit), 0.0), 1.0)


def _short(number: float) -> str:
    return repr(number + 0).removesuffix(".0")


class Uniform(Prior):
    """A range with both ends. With `step` its values are low, low + step, ... as far as high.

    Whole bounds with a whole step, all written without a point, make it discrete.
    """

    def __init__(
        self, low: float, high: float, log: bool = False, discrete: bool = False, step: float | None = None
    ) -> None:
        kind = "loguniform" if log else "uniform"
        _check_range(kind, low, high, discrete, step)
        self.log = log
        self.discrete = discrete or all(isinstance(each, int) for each in (low, high, step))
        cast = int if self.discrete else float
        self.low: float = cast(low)
        self.high: float = cast(high)
        self.step: float | None = None if step is None or (self.discrete and step == 1) else cast(step)
        # Exact fractions of the numbers as written, so that three steps of 0.1 make 0.3.
        self._first = Fraction(repr(self.low))
        self._stride = Fraction(repr(self.step or 1))
        self._end = self.high
        if self.discrete or self.step:
            self.size = (Fraction(repr(self.high)) - self._first) // self._stride + 1
            self._end = float(self._first + self.size * self._stride)  # each value owns the step above it
        options = ", discrete=True" * self.discrete + (f", step={self.step!r}" if self.step else "")
        self.text = f"{kind}({_short(self.low)}, {_short(self.high)}{options})"

    def _at(self, index: int) -> float:
        value = self._first + index * self._stride
        return int(value) if self.discrete else float(value)

    def _index(self, value: float) -> int:
        return round((Fraction(value) - self._first) / self._stride)

    def _share(self, value: float) -> float:
        scale: Callable[[float], float] = math.log if self.log else float
        width = scale(self._end) - scale(self.low)
        return (scale(value) - scale(self.low)) / width if width else 0.5

    def from_unit(self, unit: float) -> Any:
        unit = _clamp(unit)
        if self.size is not None and not self.log:
            return self._at(min(int(unit * self.size), self.size - 1))
        if unit in (0.0, 1.0):
            value = self._end if unit else self.low
        elif self.log:
            value = math.exp(math.log(self.low) + unit * (math.log(self._end) - math.log(self.low)))
        else:
            value = self.low + unit * (self.high - self.low)
        if self.size is None:
            return min(max(value, self.low), self.high)
        return self._at(min(max(int((value - self.low) / (self.step or 1)), 0), self.size - 1))

    def to_unit(self, value: Any) -> float:
        value = min(max(value, self.low), self.high)
        if self.size is None:
            return _clamp(self._share(value))
        index = min(self._index(value), self.size - 1)
        if not self.log:
            return (index + 0.5) / self.size
        return _clamp((self._share(self._at(index)) + self._share(self._at(index + 1))) / 2)

    def contains(self, value: Any) -> bool:
        if not is_number(value) or not self.low <= value <= self.high:
            return False
        if self.discrete and not isinstance(value, int):
            return False
        return self.size is None or self._at(self._index(value)) == value

    def coerce(self, value: Any) -> Any:
        if not self.discrete:
            return super().coerce(value)
        return int(value) if _is_finite(value) and value == int(value) else value


def _check_range(kind: str, low: float, high: float, discrete: bool, step: float | None) -> None:
    numbers = (low, high) if step is None else (low, high, step)
    _require_numbers(kind, *numbers)
    if not isinstance(discrete, bool):
        raise InputError(f"discrete is True or False, got {brief(discrete)}.")
    if low == high:
        raise InputError(f"{kind} needs two different bounds. For one value write [{low}].")
    if kind == "loguniform" and min(low, high) <= 0:
        top = max(low, high)
        example = f"{1 if discrete else '1e-6'}, {top}" if top > (1 if discrete else 1e-6) else "1e-6, 0.1"
        raise InputError(
            f"loguniform needs bounds above 0, got {min(low, high)}"
            f"{'; they are values, not exponents' if min(low, high) < 0 else ''}. Try loguniform({example})."
        )
    if low > high:
        raise InputError(f"{kind} takes the lower bound first. Try {kind}({high}, {low}).")
    whole = discrete or all(isinstance(each, int) for each in (low, high, step))
    if whole and any(each != int(each) or abs(each) > MAX_INTEGER for each in numbers):
        raise InputError(
            f"discrete=True needs whole numbers below 2**63, got {brief(list(numbers))}. "
            "For fractions use step=."
        )
    if not whole and float(low) == float(high):
        raise InputError(f"{low} and {high} are too close to tell apart. Widen the range.")
    if step is not None:
        if not 0 < Fraction(repr(step)) <= Fraction(repr(high)) - Fraction(repr(low)):
            raise InputError(f"step must be above 0 and fit between the bounds, got {step}.")
        if not whole and step < 4 * math.ulp(max(abs(low), abs(high))):
            raise InputError(f"a step of {step} is too fine for these bounds. Leave it out.")


class Normal(Prior):
    has_tails = True

    def __init__(self, mean: float, sd: float) -> None:
        _require_numbers("normal", mean, sd)
        if sd <= 0:
            raise InputError(f"normal needs a standard deviation above 0, got {sd}. Try normal({mean}, 1).")
        self.mean = float(mean)
        self.sd = float(sd)
        self._law = NormalDist(self.mean, self.sd)
        self.text = f"normal({_short(self.mean)}, {_short(self.sd)})"

    def from_unit(self, unit: float) -> Any:
        return self._law.inv_cdf(min(max(float(unit), TAIL), 1 - TAIL))

    def to_unit(self, value: Any) -> float:
        return self._law.cdf(value)

    def contains(self, value: Any) -> bool:
        return is_number(value) and abs(value) < math.inf


class Choices(Prior):
    """`weights` is None when all values are equally likely."""

    _kind = "choices"
    size: int

    def __init__(self, values: Sequence[Any], weights: Sequence[float] | None = None) -> None:
        if not isinstance(values, (list, tuple)) or not values:
            raise InputError(
                f"{self._kind} needs a list of one value or more, got {brief(values)}. "
                f"Try {self._kind}([a, b])."
            )
        self.values = tuple(values)
        self.size = len(values)
        self._indices: dict[Hashable, int] = {}
        for index, value in enumerate(values):
            if self._indices.setdefault(identity(value), index) != index:
                raise InputError(
                    f"{brief(value)} is listed twice. Remove one; to favour it, use choices with weights=."
                )
        if weights is not None:
            if not isinstance(weights, (list, tuple)) or len(weights) != self.size:
                raise InputError(f"weights needs a list of {self.size} numbers, one for each choice.")
            _require_numbers("weights", *weights)
            if min(weights) <= 0:
                raise InputError(f"weights must be above 0, got {min(weights)}. Remove that choice instead.")
        self.weights = tuple(map(float, weights)) if weights and len(set(weights)) > 1 else None
        totals = [0.0, *itertools.accumulate(self.weights or [1.0] * self.size)]
        self._edges = [total / totals[-1] for total in totals]
        options = f", weights=[{', '.join(map(_short, self.weights))}]" if self.weights else ""
        self.text = f"{self._kind}({write_value(list(self.values))}{options})"

    def _at(self, index: int) -> Any:
        return copy.deepcopy(self.values[index])

    def index(self, value: Any) -> int:
        """The position of exactly this value: `values.index` would take True for 1."""
        if not self.contains(value):
            raise ValueError(f"{brief(value)} is not among {self.text}")
        return self._indices[identity(value)]

    def from_unit(self, unit: float) -> Any:
        return self._at(min(bisect.bisect_right(self._edges, _clamp(unit)), self.size) - 1)

    def to_unit(self, value: Any) -> float:
        index = self.index(value)
        return (self._edges[index] + self._edges[index + 1]) / 2

    def contains(self, value: Any) -> bool:
        return identity(value) in self._indices

    def coerce(self, value: Any) -> Any:
        """The choice that is meant: also `(1, 2)` for `[1, 2]`, which is all that JSON keeps of it."""
        if self.contains(value):
            return self._at(self.index(value))
        if is_number(value):
            return next((each for each in self.values if is_number(each) and each == value), value)
        index = self._indices_as_json.get(identity(as_json(value)))
        return value if index is None else self._at(index)

    def as_json(self) -> Choices:
        """The same prior over what JSON keeps of its values, unless that makes two of them one."""
        if len(self._indices_as_json) < self.size:
            return self
        values = as_json(self.values)
        return Grid(values) if isinstance(self, Grid) else Choices(values, self.weights)

    @functools.cached_property
    def _indices_as_json(self) -> dict[Hashable, int]:
        return {identity(as_json(each)): index for index, each in enumerate(self.values)}


class Grid(Choices):
    """Choices that are all tried."""

    _kind = "grid"

    def __init__(self, values: Sequence[Any]) -> None:
        super().__init__(values)


def _choices(values: Any, weights: Any = None) -> Choices:
    if isinstance(values, dict) and weights is None:
        return Choices(list(values), list(values.values()))
    return Choices(values, weights)


def _scipy(name: Any, arguments: Any) -> Prior:
    from hpod.spec.distributions import Scipy

    return Scipy(name, arguments)


# By name: the constructor, the required arguments, the optional ones, and an example.
_FORMS: dict[str, tuple[Callable[..., Prior], tuple[str, ...], tuple[str, ...], str]] = {
    "uniform": (Uniform, ("low", "high"), ("discrete", "step"), "uniform(1, 8, discrete=True)"),
    "loguniform": (
        lambda **arguments: Uniform(log=True, **arguments),
        ("low", "high"),
        ("discrete", "step"),
        "loguniform(1e-4, 0.1)",
    ),
    "normal": (Normal, ("mean", "sd"), (), "normal(0, 1)"),
    "choices": (_choices, ("values",), ("weights",), "choices([a, b], weights=[3, 1])"),
    "grid": (Grid, ("values",), (), "grid([1, 2, 4])"),
    "scipy": (_scipy, ("name", "arguments"), (), "scipy(beta, {a: 2, b: 5})"),
}
_ELSEWHERE = {  # what other tuners call them
    **dict.fromkeys(("randint", "int", "int_uniform", "range"), "uniform(a, b, discrete=True)"),
    **dict.fromkeys(("quniform", "qrandint", "linspace", "arange"), "uniform(a, b, step=q)"),
    **dict.fromkeys(
        ("logspace", "geomspace", "log", "lognormal"), "loguniform(a, b), whose bounds are values"
    ),
    **dict.fromkeys(("lograndint", "logint"), "loguniform(a, b, discrete=True)"),
    "qloguniform": "loguniform(a, b, step=q)",
    **dict.fromkeys(("randn", "gaussian"), "normal(mean, sd)"),
    "categorical": "choices([a, b])",
    "grid_search": "grid([a, b])",
}
#: What a prior may be called, here or elsewhere.
PRIOR_NAMES = frozenset({*_FORMS, *_ELSEWHERE, "choice", "log_uniform"} - {"int", "log", "scipy"})


def parse_prior(written: Any) -> Prior:
    """From text such as `uniform(0, 1)`, or from a list of choices."""
    if isinstance(written, Prior):
        return written
    if isinstance(written, (list, tuple)):
        return Choices(written)
    start = re.match(r"\s*([\w.]+)\s*\(", written) if isinstance(written, str) else None
    if not start:
        refuse_lookalikes(str(written))
        raise InputError(
            f"expected a prior such as uniform(0, 1) or a list of choices, got {brief(written)}. "
            + advice.for_text(written, _FORMS)
        )
    if (kind := start[1]) not in _FORMS:
        last = kind.rpartition(".")[2].lower()
        fix = f" Use {_ELSEWHERE[last]}." if last in _ELSEWHERE else did_you_mean(last, _FORMS)
        raise InputError(f"{kind} is not a prior; there are {', '.join(_FORMS)}.{fix}")
    build, required, optional, example = _FORMS[kind]
    _, positional, keywords = parse_call(written)
    for keyword in keywords:
        if keyword not in required + optional:
            fix = advice.for_options(kind, positional, keywords) or did_you_mean(keyword, required + optional)
            raise InputError(f"{kind} has no option {keyword}.{fix or f' Write it like {example}.'}")
    arguments = dict(zip(required, positional, strict=False), **keywords)
    if len(arguments) != len(positional) + len(keywords) or not set(required) <= set(arguments):
        takes = "one list" if required == ("values",) else " and ".join(required)
        raise InputError(f"{kind} takes {takes}. Write it like {example}.")
    return build(**arguments)
