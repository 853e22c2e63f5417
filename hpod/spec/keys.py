"""Dotted names and nested mappings mean the same under `space`, `config` and `initial`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from hpod.model.errors import did_you_mean
from hpod.spec.places import SettingError
from hpod.spec.values import brief


def _is_name(key: Any) -> bool:
    return isinstance(key, str) and key.isprintable() and all(key.split("."))


def dotted(mapping: Mapping[Any, Any], section: str, is_group: Callable[[str, Any], bool]) -> dict[str, Any]:
    """The leaves by dotted name. `is_group` says which of the inner mappings hold further names."""
    flat: dict[str, Any] = {}

    def visit(group: Mapping[Any, Any], prefix: str) -> None:
        for key, value in group.items():
            name = f"{prefix}{key}"
            if not _is_name(str(key)):
                raise SettingError(
                    f"{section}.{name}", f"{brief(key)} is not a name. Put a word on each side of a dot."
                )
            if isinstance(value, Mapping) and is_group(name, value):
                visit(value, f"{name}.")
            elif name in flat:
                raise SettingError(f"{section}.{name}", "is given twice, dotted and nested. Remove one.")
            else:
                flat[name] = value

    visit(mapping, "")
    return flat


def flat_constants(config: Mapping[Any, Any]) -> dict[str, Any]:
    """A mapping whose keys are not all names, such as class weights by number, is one value."""
    return dotted(config, "config", lambda _, value: bool(value) and all(map(_is_name, value)))


def flat_space(space: Mapping[Any, Any]) -> dict[str, Any]:
    """Priors as written under `NAME`, and conditions under `NAME.when`."""

    def is_group(name: str, value: Mapping[Any, Any]) -> bool:
        if "prior" in value and (others := [key for key in value if key not in ("prior", "when")]):
            advice = did_you_mean(str(others[0]), ["when"]) or " Options go inside the prior's brackets."
            raise SettingError(f"space.{name}.{others[0]}", f"only when may stand beside prior.{advice}")
        return bool(value)

    flat: dict[str, Any] = {}
    for key, value in dotted(space, "space", is_group).items():
        name = key.removesuffix(".prior")
        if name in flat:
            raise SettingError(f"space.{name}", "has two priors. Remove one.")
        flat[name] = value
    return flat
