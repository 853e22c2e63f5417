"""`booleans`: how a command is given true and false."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hpod.model.errors import InputError
from hpod.spec.places import is_within
from hpod.spec.values import brief


@dataclass(frozen=True)
class Spelling:
    """Either two switches, of which one may be nothing, or two words that are passed as values."""

    true: str
    false: str

    @property
    def is_switch(self) -> bool:
        return self.true.startswith("-") or self.false.startswith("-")

    def write(self, name: str, value: bool) -> str:
        return (self.true if value else self.false).replace("{name}", name)


SWITCH = Spelling("--{name}", "")
WORDS = Spelling("true", "false")


def parse_spelling(text: str) -> Spelling:
    sides = [each.strip() for each in text.split("/")]
    if len(sides) != 2 or sides[0] == sides[1] or any(len(each.split()) > 1 for each in sides):
        raise InputError(
            f"expected the forms of true and false around a slash, got {brief(text)}. "
            "Write True/False to pass --x=False, or --{name}/--no-{name} to pass --no-x."
        )
    spelling = Spelling(*sides)
    if spelling.is_switch and any(each and not each.startswith("-") for each in sides):
        raise InputError(
            f"{brief(text)} mixes a switch and a word. Write True/False or --{{name}}/--no-{{name}}."
        )
    if any("{" in each.replace("{name}", "") for each in sides):
        raise InputError(
            f"{brief(text)} has a placeholder other than {{name}}. Write --{{name}}/--no-{{name}}."
        )
    return spelling


def spelling_of(name: str, booleans: Any) -> Spelling | None:
    """What the setting says of this parameter, or of the nearest group around it."""
    if isinstance(booleans, Mapping):
        around = [each for each in booleans if is_within(name, each)]
        booleans = booleans[max(around, key=len)] if around else None
    return None if booleans is None else parse_spelling(booleans)
