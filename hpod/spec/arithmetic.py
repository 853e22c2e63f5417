"""The arithmetic of expressions, in which 0.7 + 0.2 + 0.1 is 1 as it is on paper."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from hpod.spec.values import is_number

_ROUNDING = 1e-12  # relative: thousands of a float's last places, and far less than anything that is meant
_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": math.pow,  # in floats, so that 9 ** 9 ** 9 overflows at once
}


class _Calculated(float):
    """A result of arithmetic on fractions, which may be off in its last places."""

    __slots__ = ()


NUMBERS = frozenset({int, float, _Calculated})


def _calculation(sign: str) -> Callable[[Any, Any], Any]:
    """A filter calls it for each of 100,000 trials, so the usual case comes first in each test."""
    operation = _OPERATIONS[sign]
    is_sum = sign in ("+", "-")
    is_division = sign in ("//", "%")

    def calculate(left: Any, right: Any) -> Any:
        if not ((type(left) in NUMBERS and type(right) in NUMBERS) or (is_number(left) and is_number(right))):
            return None
        try:
            result = operation(left, right)
            if type(result) is int or not math.isfinite(result):
                return result
            if not (result % 1 or _may_be_rounded(left) or _may_be_rounded(right)):
                return result
            # Where rounding would change more than the last places: a sum that cancels, or a whole quotient.
            if is_sum and (abs(result) <= _ROUNDING * abs(left) or abs(result) <= _ROUNDING * abs(right)):
                result = 0.0
            elif is_division and _is_nearly_whole(left / right):
                result = round(left / right) if sign == "//" else 0.0
            return _Calculated(result)
        except (ArithmeticError, ValueError):
            return None

    return calculate


#: By sign. Each gives None if there is no result.
CALCULATIONS = {sign: _calculation(sign) for sign in _OPERATIONS}


def is_same_but_for_rounding(left: float, right: float) -> bool:
    """Never true of two values that were given, which are compared exactly."""
    if not isinstance(left, _Calculated) and not isinstance(right, _Calculated):
        return False
    try:
        return math.isclose(left, right, rel_tol=_ROUNDING)
    except OverflowError:
        return False


def _is_nearly_whole(quotient: float) -> bool:
    """Not 0, which no rounding brings about: `3 % inf` is 3."""
    return quotient != 0 and math.isclose(quotient, round(quotient), rel_tol=_ROUNDING)


def _may_be_rounded(number: float) -> bool:
    return isinstance(number, _Calculated) or (isinstance(number, float) and not number.is_integer())
