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


def calculate(sign: str, left: Any, right: Any) -> Any:
    """None if there is no result."""
    if not (is_number(left) and is_number(right)):
        return None
    try:
        result = _OPERATIONS[sign](left, right)
        if isinstance(result, int) or not math.isfinite(result):
            return result
        if not any(map(_may_be_rounded, (left, right, result))):
            return result
        return _Calculated(_without_rounding(sign, left, right, result))
    except (ArithmeticError, ValueError):
        return None


def is_same_but_for_rounding(left: float, right: float) -> bool:
    """Never true of two values that were given, which are compared exactly."""
    if not isinstance(left, _Calculated) and not isinstance(right, _Calculated):
        return False
    try:
        return math.isclose(left, right, rel_tol=_ROUNDING)
    except OverflowError:
        return False


def _may_be_rounded(number: float) -> bool:
    return isinstance(number, _Calculated) or (isinstance(number, float) and not number.is_integer())


def _without_rounding(sign: str, left: float, right: float, result: float) -> float:
    """Where rounding would change more than the last places: a sum that cancels, or a whole quotient."""
    if sign in ("+", "-") and abs(result) <= _ROUNDING * max(abs(left), abs(right)):
        return 0.0
    if sign in ("//", "%") and math.isclose(left / right, round(left / right), rel_tol=_ROUNDING):
        return round(left / right) if sign == "//" else 0.0
    return result
