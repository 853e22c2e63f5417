"""A Python caller's choices and constants: each is kept as it was given, or refused."""

from __future__ import annotations

import enum
import inspect
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from hpod.model.errors import HpodWarning
from hpod.model.kinds import KINDS, SCALARS
from hpod.spec.places import SettingError
from hpod.spec.priors import Prior

_LONGEST_INTEGER = 10**400  # a prior reads more digits as text


def storable(value: Any, key: str) -> Any:
    """The value, or an equal one of a type that can be stored. What it holds is left to the caller."""
    if isinstance(value, int) and abs(value) >= _LONGEST_INTEGER:
        raise SettingError(key, "a number may have 400 digits. Give it as text.")
    if type(value) in SCALARS or type(value) in KINDS or isinstance(value, (list, Mapping)):
        return value
    if isinstance(value, enum.Enum):
        return _value_of_member(value, key)
    if hasattr(type(value), "tolist"):
        return _number_in(value, key)
    for kind in (int, float, str):
        if isinstance(value, kind):
            return kind(value)
    if isinstance(value, tuple) and not hasattr(value, "_fields"):
        return tuple(value)
    if isinstance(value, Sequence) and value == list(value):
        return list(value)
    raise SettingError(key, f"a {type(value).__name__} cannot be stored. {_advice(value)}")


def _value_of_member(member: enum.Enum, key: str) -> Any:
    name = type(member).__name__
    if member != member.value:
        raise SettingError(
            key,
            f"{name}.{member.name} cannot be stored, as it belongs to your code. "
            f'Give its name, "{member.name}", and write {name}[name] in the training code.',
        )
    warnings.warn(
        f"{key.partition('[')[0]}: trials get the value of a {name}, not the member. "
        f"Give member.value, and write {name}(value) in the training code.",
        HpodWarning,
        stacklevel=2,
    )
    return storable(member.value, key)


def _number_in(value: Any, key: str) -> Any:
    """NumPy's and torch's scalars, recognised without importing either."""
    is_time = getattr(getattr(value, "dtype", None), "kind", "") in ("m", "M")
    if getattr(value, "ndim", 1) == 0 and not is_time and type(number := value.tolist()) in SCALARS:
        return number
    name = type(value).__name__
    raise SettingError(
        key,
        f"a {name} cannot be stored. Give plain numbers, such as value.tolist(), "
        f"and make the {name} in the training code.",
    )


def _advice(value: Any) -> str:
    if isinstance(value, Prior):
        return f"Make {value.text} a parameter of its own in the space."
    if isinstance(value, tuple):
        return "Give value._asdict() or tuple(value), and rebuild it in the training code."
    if isinstance(value, (set, frozenset)):
        return "Give sorted(value), and make the set in the training code."
    if isinstance(value, (bytes, bytearray)):
        return "Give text, such as value.hex(), and make the bytes in the training code."
    if inspect.isclass(value) or inspect.isroutine(value):
        return f'Give a name, such as "{value.__name__}", and look it up in the training code.'
    return "Use numbers, text, paths, tuples, lists and mappings, and build objects in the training code."
