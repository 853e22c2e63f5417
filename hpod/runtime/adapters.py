"""Getting the state out of a tracked object, and back in."""

from __future__ import annotations

import contextlib
import random
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from hpod.model.errors import HpodWarning, InputError


@dataclass(frozen=True)
class Adapter:
    save: Callable[[Any], Any]
    load: Callable[[Any, Any], object]


_registered: dict[type, Adapter] = {}


def register_state_adapter(
    kind: type, save: Callable[[Any], Any], load: Callable[[Any, Any], object], override: bool = False
) -> None:
    """Let `trial.track` save and restore objects of a type that it does not know.

    Args:
        kind: The type. Its subclasses are covered too.
        save: `save(object)` returns the state as plain data, arrays and tensors.
        load: `load(object, state)` puts that state back into the object.
        override: Replace an adapter that the type has already. Without it, that one stays and hpod warns.

    Example:
        hpod.register_state_adapter(collections.deque, list, lambda queue, items: queue.extend(items))
    """
    if not isinstance(kind, type) or not callable(save) or not callable(load):
        raise InputError("register_state_adapter takes a type, save(object) and load(object, state).")
    if kind in _registered and not override:
        message = f"{kind.__name__} has a state adapter, which is kept. Pass override=True to replace it."
        warnings.warn(message, HpodWarning, stacklevel=2)
    else:
        _registered[kind] = Adapter(save, load)


def adapter_for(name: str, value: object) -> Adapter:
    for kind in type(value).__mro__:
        if kind in _registered:
            return _registered[kind]
    if hasattr(value, "state_dict") and hasattr(value, "load_state_dict"):
        return Adapter(lambda each: each.state_dict(), lambda each, state: each.load_state_dict(state))
    if isinstance(value, dict):
        return Adapter(dict, _refill)
    if isinstance(value, random.Random):
        return Adapter(random.Random.getstate, random.Random.setstate)
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.random.Generator):
        return Adapter(lambda each: each.bit_generator.state, _set_bits)
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Generator):
        return Adapter(lambda each: each.get_state(), lambda each, state: each.set_state(state))
    raise InputError(
        f"trial.track cannot save {name}, a {type(value).__name__}. Give it state_dict and load_state_dict, "
        "put it in a dict, or call hpod.register_state_adapter for its type."
    )


def _refill(mapping: dict[Any, Any], state: dict[Any, Any]) -> None:
    mapping.clear()
    dict.update(mapping, state)


def _set_bits(generator: Any, state: dict[str, Any]) -> None:
    generator.bit_generator.state = state


@contextlib.contextmanager
def keeping_hyperparameters(value: Any) -> Iterator[None]:
    """An optimiser or schedule that takes another trial's state keeps the settings it was built with."""
    groups = [
        {key: each[key] for key in each if key != "params"} for each in getattr(value, "param_groups", ())
    ]
    base_rates = getattr(value, "base_lrs", None)
    yield
    for group, own in zip(value.param_groups if groups else (), groups, strict=False):
        if group.get("initial_lr") and "initial_lr" in own:  # a schedule has moved it: keep how far
            own["lr"] = own["initial_lr"] * group["lr"] / group["initial_lr"]
        group.update(own)
    if base_rates is not None:
        value.base_lrs = base_rates
