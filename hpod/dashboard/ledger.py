"""One experiment's trials, held in memory so that each look at the broker costs only what has changed."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from hpod.client.experiment import Experiment, source_of
from hpod.dashboard.curves import Curves
from hpod.dashboard.explainer import Explainer
from hpod.dashboard.rows import Rows
from hpod.model.trial import Trial

T = TypeVar("T")


class Ledger:
    """Hold `lock` from `refresh` until its contents have been read."""

    def __init__(self, experiment: Experiment) -> None:
        self.lock = threading.Lock()
        self.experiment = experiment
        self.source = source_of(experiment)
        self.overview = self.source.overview()
        self._clear()

    def _clear(self) -> None:
        self.trials: dict[int, Trial] = {}
        self.rows = Rows(self.overview.objectives)
        self.curves = Curves(self.source)
        self.explainer = Explainer(self.source)
        self._epoch = secrets.token_hex(4)
        self._cursor = 0
        self._seen_at: dict[int, int] = {}
        self._derived: dict[str, Any] = {}

    def refresh(self) -> None:
        if self.source.cursor() < self._cursor:  # a restored backup has wound the journal back
            self._clear()
        found, cursor = self.source.changes(self._cursor)
        changed = list(found)
        if cursor == self._cursor:
            return
        self.overview = self.source.overview()
        self.rows.parameters(self.overview.settings.space)  # first, so that columns are in the space's order
        for trial in changed:
            self.rows.note(trial)
            self.trials[trial.number] = trial
            self._seen_at[trial.number] = cursor
        self._cursor = cursor
        self._derived = {}

    @property
    def mark(self) -> str:
        return f"{self._epoch}.{self._cursor}"

    def since(self, mark: str) -> list[Trial] | None:
        """The trials that changed after `mark`. None if that mark is not this ledger's."""
        epoch, _, cursor = mark.partition(".")
        if epoch != self._epoch or not cursor.isdecimal():
            return None
        after = int(cursor[:20])
        return [self.trials[number] for number, seen in self._seen_at.items() if seen > after]

    def derived(self, name: str, compute: Callable[[], T]) -> T:
        """Computed once for as long as nothing changes."""
        if name not in self._derived:
            self._derived[name] = compute()
        value: T = self._derived[name]
        return value
