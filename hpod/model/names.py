"""Nested mappings and their flat names: parameters join with a dot, metrics with a slash."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

ABSENT = object()


def flatten(nested: Mapping[Any, Any], separator: str) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping) and value:
            for name, leaf in flatten(value, separator).items():
                flat[f"{key}{separator}{name}"] = leaf
        else:
            flat[str(key)] = value
    return flat


def nest(flat: Mapping[str, Any], separator: str) -> dict[str, Any]:
    """Undo `flatten`. Beside a value named `a`, the name `a/b` stays whole, so that neither is lost."""
    nested: dict[str, Any] = {}
    for name, value in flat.items():
        parts = name.split(separator)
        level = nested
        while len(parts) > 1 and name[: -len(separator.join(parts[1:])) - 1] not in flat:
            level = level.setdefault(parts.pop(0), {})
        level[separator.join(parts)] = (
            copy.deepcopy(value) if isinstance(value, (dict, list, tuple)) else value
        )
    return nested


def find(config: Mapping[Any, Any], name: str) -> Any:
    """The value or the group under a dotted name, or `ABSENT`."""
    for key, value in config.items():
        if str(key) == name:
            return value
    for key, value in config.items():
        if isinstance(value, Mapping) and name.startswith(f"{key}."):
            found = find(value, name.removeprefix(f"{key}."))
            if found is not ABSENT:
                return found
    return ABSENT


def merge(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `base` with `over` laid on it at every depth."""
    merged = copy.deepcopy(dict(base))
    for key, value in over.items():
        both_nested = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both_nested else value
    return merged


def build_config(constants: Mapping[str, Any], params: Mapping[str, Any]) -> dict[str, Any]:
    """What a trial receives: its parameters over the experiment's constants."""
    return merge(constants, nest(params, "."))
