"""From the arguments of `trial.suggest_*` to ranges, and from those to priors."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

from hpod.model.errors import InputError
from hpod.model.ranges import Range
from hpod.spec.plain import plain
from hpod.spec.priors import Choices, Prior, Uniform
from hpod.spec.values import brief, identity

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def numbers(kind: type[int] | type[float], low: Any, high: Any, log: bool, step: Any) -> Range:
    given = [low, high] if step is None else [low, high, step]
    if not all(hasattr(each, "__float__") and math.isfinite(each) for each in given):
        raise InputError(f"the bounds and the step must be finite numbers, got {brief(given)}.")
    if kind is int and any(each != int(each) for each in given):
        raise InputError(f"expected whole numbers, got {brief(given)}. For fractions use suggest_float.")
    if low > high:
        raise InputError(f"the lower bound goes first. Try {high}, {low}.")
    if log and low <= 0:
        raise InputError(f"log=True needs bounds above 0, got {low}. They are values, not exponents.")
    if step is not None and step <= 0:
        raise InputError(f"step must be above 0, got {step}.")
    return Range(kind(low), kind(high), bool(log), None if step is None else kind(step))


def labels(choices: Sequence[Any]) -> list[Any]:
    """What is stored for each choice: itself, or a name for an object that cannot be stored."""
    found: list[Any] = []
    for index, choice in enumerate(choices):
        try:
            [label] = plain([choice], "space")
        except InputError:
            label = getattr(choice, "__name__", None) or _ADDRESS.sub("", repr(choice))
            if identity(label) in map(identity, found) or label in (c for c in choices if type(c) is str):
                label = f"{label} #{index}"
        found.append(label)
    return found


def one_of(values: Sequence[Any]) -> Range:
    if not values:
        raise InputError("there is nothing to choose from. Give one choice or more.")
    return Range(choices=list({identity(each): each for each in values}.values()))


def prior_of(asked: Range) -> Prior:
    if asked.choices is not None:
        return Choices(asked.choices)
    width = asked.high - asked.low
    if width == 0 or (asked.step and asked.step > width and not math.isclose(asked.step, width)):
        return Choices([asked.low])
    return Uniform(asked.low, asked.high, asked.log, isinstance(asked.low, int), asked.step)


def covering(one: Range, other: Range) -> Range:
    """A range that holds both, or the first if they are of different kinds."""
    if one == other or (one.choices is None) != (other.choices is None):
        return one
    if one.choices and other.choices:
        return one_of([*one.choices, *other.choices])
    kind = int if isinstance(one.low, int) and isinstance(other.low, int) else float
    step = one.step if (one.step, one.low) == (other.step, other.low) else None
    return numbers(kind, min(one.low, other.low), max(one.high, other.high), one.log and other.log, step)
