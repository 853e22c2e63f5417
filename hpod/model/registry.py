"""Named factories: the built-in ones, those that users register, and those from entry points."""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from hpod.model.errors import HpodWarning, InputError, did_you_mean

Factory = Callable[..., Any]


def import_object(path: str) -> Any:
    """What `package.module:name` or `folder/file.py:name` names."""
    module, _, name = path.rpartition(":")
    found: Any = importlib.import_module(module.removeprefix("./").removesuffix(".py").replace("/", "."))
    for part in name.split("."):
        if not hasattr(found, part):
            raise InputError(f"{module} has nothing named {name}.{did_you_mean(part, dir(found))}")
        found = getattr(found, part)
    return found


class Registry:
    """Names ignore letter case. Built-in entries are `module:name` paths, imported at first use."""

    def __init__(self, noun: str, entry_points: str, built_in: Mapping[str, str]) -> None:
        self.noun = noun
        self._group = entry_points
        self._built_in = dict(built_in)
        self._registered: dict[str, Factory] = {}

    def register(self, name: str, factory: Factory, override: bool = False) -> None:
        """Make a class or function known by a name.

        Args:
            name: The name. Letter case does not matter.
            factory: The class or function.
            override: Replace what has the name already. Without it, that stays and hpod warns.
        """
        if not callable(factory):
            raise InputError(f"The {self.noun} {name!r} needs a class or function, got {factory!r}.")
        key = name.lower()
        if not override and (key in self._registered or key in self._built_in):
            message = f"A {self.noun} named {name!r} exists and is kept. Pass override=True to replace it."
            warnings.warn(message, HpodWarning, stacklevel=2)
            return
        self._registered[key] = factory

    def registered(self, name: str) -> Factory | None:
        """What this process registered under the name, which other processes cannot know of."""
        return self._registered.get(name.lower())

    def is_built_in(self, name: str) -> bool:
        return name.lower() in self._built_in and name.lower() not in self._registered

    def get(self, name: str) -> Factory:
        """Return the class or function that has this name.

        Args:
            name: A built-in or registered name, or `module:Class`.
        """
        key = name.lower()
        if key in self._registered:
            return self._registered[key]
        path = name if ":" in name else self._built_in.get(key) or self._installed().get(key)
        if path is None:
            known = self.names()
            raise InputError(
                f"There is no {self.noun} named {name!r}.{did_you_mean(key, known)} "
                f"Choose from {', '.join(known)}, or write module:Class."
            )
        factory: Factory = import_object(path)
        return factory

    def names(self) -> list[str]:
        return sorted({*self._built_in, *self._registered, *self._installed()})

    def _installed(self) -> dict[str, str]:
        from importlib.metadata import entry_points

        return {entry.name.lower(): entry.value for entry in entry_points(group=self._group)}
