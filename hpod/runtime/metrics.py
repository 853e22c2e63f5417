"""Checks on what a trial reports: its values, and the names that the experiment relies on."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Any

from hpod.model.errors import InputError
from hpod.model.names import flatten
from hpod.model.values import plain
from hpod.spec.limits import MAX_NESTING

MOST_METRICS = 2000
MOST_REPORT_BYTES = 1 << 20
_NUMBERS = (float, int)


def flat_metrics(metrics: Mapping[Any, Any], objectives: Collection[str]) -> dict[str, Any]:
    for name, value in metrics.items():
        if type(value) not in _NUMBERS or type(name) is not str:
            break
    else:
        return dict(metrics)
    _refuse_depth(metrics, MAX_NESTING)
    flat = {}
    for name, value in flatten(metrics, "/").items():
        try:
            flat[name] = value = plain(value)
        except InputError as error:
            raise InputError(f"The metric {name} cannot be reported: {error}.") from None
        if name in objectives:
            while isinstance(value, list) and len(value) == 1:
                flat[name] = value = value[0]
            if value is not None and not isinstance(value, _NUMBERS):
                raise InputError(f"The objective {name} must be one number, got {str(value)[:60]!r}.")
    return flat


def _refuse_depth(value: Any, levels: int) -> None:
    if isinstance(value, (Mapping, list, tuple)):
        if not levels:
            raise InputError(f"A report may be nested {MAX_NESTING} deep. Does it contain itself?")
        for each in value.values() if isinstance(value, Mapping) else value:
            _refuse_depth(each, levels - 1)


class Expected:
    """The names that some report must hold, each with its role in the experiment."""

    def __init__(self, roles: Mapping[str, str]) -> None:
        self._missing = dict(roles)
        self._seen: set[str] = set()

    def note(self, names: Collection[str]) -> None:
        """A name that is plainly a misspelling fails at once, rather than after the whole training."""
        if self._seen.issuperset(names):
            return
        self._seen.update(names)
        if len(self._seen) > MOST_METRICS:
            raise InputError(
                f"A trial may report {MOST_METRICS} different metrics. Keep steps out of their names."
            )
        self._missing = {name: role for name, role in self._missing.items() if name not in self._seen}
        for name, role in self._missing.items():
            if inside := [each for each in names if each.startswith(f"{name}/")]:
                raise InputError(f"{role} {name} is a mapping, not a number. Name one of: {_listed(inside)}.")
            if alike := [each for each in names if _letters(each) == _letters(name)]:
                raise InputError(
                    f"{role} is {name}, but the trial reported {alike[0]}. Use one name for both."
                )

    def insist(self) -> None:
        for name, role in self._missing.items():
            found = (
                f"only {_listed(self._seen)}" if self._seen else "nothing. Call trial.report, or return it"
            )
            raise InputError(f"{role} is {name}, but the trial reported {found}.")


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _listed(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:12]) + (", ..." if len(names) > 12 else "")
