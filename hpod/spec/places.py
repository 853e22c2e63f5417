"""Where a setting was written, so that an error can say so."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from hpod.model.errors import InputError


class SettingError(InputError):
    """A mistake in one setting, raised by code that does not know which file it came from."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(key, problem)
        self.key = key
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.key}: {self.problem}" if self.key else self.problem


@contextlib.contextmanager
def at_key(key: str) -> Iterator[None]:
    """Attribute the input errors raised inside to `key`, unless they already have a key."""
    try:
        yield
    except SettingError:
        raise
    except InputError as error:
        raise SettingError(key, str(error)) from None


def is_within(key: str, group: str) -> bool:
    return key == group or key.startswith((f"{group}.", f"{group}["))


@dataclass
class Places:
    """Keys are dotted, with list positions in brackets: `initial[0].optimizer.lr`."""

    file: str = ""
    lines: dict[str, int] = field(default_factory=dict)
    sets: list[str] = field(default_factory=list)  # keys given by --set
    keywords: list[str] = field(default_factory=list)  # keys replaced by a Python caller

    def locate(self, key: str) -> str:
        """`file:line` of the key, or else of the nearest key around it."""
        around = [each for each in self.lines if is_within(key, each)]
        return f"{self.file}:{self.lines[max(around, key=len)]}" if around else self.file

    def was_set(self, key: str) -> bool:
        return any(
            is_within(key, each) or (is_within(each, key) and key not in self.lines) for each in self.sets
        )

    def explain(self, error: SettingError) -> InputError:
        if self.was_set(error.key):
            return InputError(f"--set {error}")
        if not self.file or any(is_within(error.key, each) for each in self.keywords):
            return InputError(str(error))
        return InputError(f"{self.locate(error.key)}: {error}")
