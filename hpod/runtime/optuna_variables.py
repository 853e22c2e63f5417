"""A trial's side of the variables that an objective shares with its script."""

from __future__ import annotations

import itertools
import numbers
import pickle
from typing import Any, ClassVar

from hpod.model.errors import InputError
from hpod.runtime.optuna_calls import Call, Sharing, dumps
from hpod.runtime.optuna_link import Link
from hpod.runtime.variables import Path, Reach


class TrialVariables:
    #: Which of the script's changes to each variable this process has. It outlasts the trial.
    _versions: ClassVar[dict[Path, int]] = {}

    def __init__(self, function: Any, link: Link, sharing: Sharing) -> None:
        """Takes over what has changed in the script, which includes the changes of other processes."""
        self._function = function
        self._link = link
        self._sharing = sharing
        for path, version in sharing.versions.items():
            if self._versions.get(path, -1) < version and (variable := Reach(function).find(path)):
                content, in_place = link.call(Call("session", "variable", (path,)))
                variable.set(pickle.loads(content), in_place)
                self._versions[path] = version
        self._before = Reach(function)

    def hand_over(self) -> dict[str, str]:
        """Send those that it has changed. Returns the names of any that stay behind, with the reasons."""
        sharing = self._sharing
        now = Reach(self._function)
        left: dict[str, str] = {}
        for path, in_place in now.changes(self._before).items():
            name = path[-1]
            value = now.variables[path].get()
            # A flag is more likely to say that something has been done to this process.
            is_read = type(value) is not bool if sharing.read is None else name in sharing.read
            if not is_read and not (name in sharing.tallied and _holds_number(value)):
                continue
            if not sharing.is_serial:
                left[name] = ""
                continue
            try:
                change = (path, dumps(value, name), in_place)
                self._versions[path] = self._link.call(Call("session", "stage", change))
            except InputError as error:
                left[name] = str(error)
        return left


def _holds_number(value: Any) -> bool:
    members = value.values() if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else ()
    return any(map(_is_number, [value, *itertools.islice(members, 100)]))


def _is_number(value: Any) -> bool:
    return (type(value) is not bool and isinstance(value, numbers.Real)) or getattr(value, "ndim", 1) == 0
