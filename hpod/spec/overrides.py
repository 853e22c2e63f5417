"""`--set KEY=VALUE`."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from hpod.model.errors import InputError, did_you_mean
from hpod.spec.documents import DocumentError, read_value
from hpod.spec.keys import flat_constants, flat_space
from hpod.spec.lookalikes import read_bare
from hpod.spec.places import SettingError, is_within


def parse_set(text: str, verbatim: Collection[str]) -> tuple[str, Any]:
    key, equals, written = text.partition("=")
    key = key.strip()
    if not equals or not all(key.split(".")):
        raise InputError(f"--set {text}: expected KEY=VALUE, such as trials=5 or config.epochs=3.")
    try:
        return key, read_value(written, key, verbatim, read_bare)
    except DocumentError as error:
        raise InputError(f"--set {key}: {error.problem.removeprefix(f'{key}: ')}") from None


def apply_set(data: dict[str, Any], key: str, value: Any) -> None:
    """Change one setting, however the file spelt its name, and leave its siblings alone."""
    top, _, rest = key.partition(".")
    section = data.get(top)
    if not rest:
        data[top] = value
        return
    if top in ("searcher", "scheduler") and not isinstance(section, dict):
        section = {"name": section or "auto"}
    elif top in ("confirm", "score") and not isinstance(section, dict):
        section = {}
    elif section is not None and not isinstance(section, dict):
        raise SettingError(key, f"{top} is not a mapping. Set it whole: --set {top}=VALUE.")
    section = section or {}
    if top == "space":
        data[top] = _set_parameter(flat_space(section), rest, value)
    elif top == "config":
        data[top] = _set_constant(flat_constants(section), rest, value)
    elif top in ("env", "metrics", "stop"):  # their names may hold dots
        data[top] = {name: each for name, each in (section | {rest: value}).items() if each is not None}
    else:
        data[top] = _set_nested(section, rest.split("."), value)


def _set_parameter(space: dict[str, Any], name: str, value: Any) -> dict[str, Any]:
    """A new prior keeps the parameter's condition and its place in the order. Null removes."""
    name = name.removesuffix(".prior")
    if value is not None:
        return space | flat_space({name: value})
    removed = {name, f"{name}.when"} if name in space else {each for each in space if is_within(each, name)}
    if not removed:
        raise SettingError(f"space.{name}", f"is not in the space.{did_you_mean(name, space)}")
    return {each: prior for each, prior in space.items() if each not in removed}


def _set_constant(constants: dict[str, Any], name: str, value: Any) -> dict[str, Any]:
    new = flat_constants({name: value})

    def replaced(old: str) -> bool:
        if old in new:
            return False
        below = is_within(old, name) and name not in constants
        return below or (is_within(name, old) and (old == name or constants[old] in (None, {})))

    return {old: each for old, each in constants.items() if not replaced(old)} | new


def _set_nested(section: Any, names: list[str], value: Any) -> Any:
    if not names:
        return value
    section = section if isinstance(section, dict) else {}
    return section | {names[0]: _set_nested(section.get(names[0]), names[1:], value)}
