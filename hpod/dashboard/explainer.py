"""Keeps what `hpod explain` says of one experiment up to date, without making the page wait for it."""

from __future__ import annotations

import threading
import time
from collections.abc import Hashable, Sequence
from typing import Any

from hpod.model.trial import Trial
from hpod.results.source import Overview, Source

_LEAST_REST_S = 2.0
_REST_PER_WORK = 5


class Explainer:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._found: dict[str, Any] | None = None
        self._basis: Hashable = None
        self._rest_until = 0.0
        self._idle = threading.Event()
        self._idle.set()

    def follow(self, trials: Sequence[Trial], overview: Overview, basis: Hashable) -> None:
        """Start afresh if `basis` has changed. Only one thread at a time may call this."""
        is_resting = time.monotonic() < self._rest_until and not overview.state.ended
        if basis == self._basis or is_resting or not self._idle.is_set():
            return
        self._basis = basis
        self._idle.clear()
        threading.Thread(target=self._work, args=(trials, overview), name="explain", daemon=True).start()

    def latest(self, patience_s: float | None) -> dict[str, Any] | None:
        """None until the first is ready."""
        self._idle.wait(patience_s)
        return self._found

    def _work(self, trials: Sequence[Trial], overview: Overview) -> None:
        began = time.monotonic()
        try:
            from hpod.results.explaining.explanation import explain  # here, since SciPy is slow to load

            found = explain(trials, overview, self._source)
            shares = [list(found.importance_by_objective[each.name].items()) for each in overview.objectives]
            self._found = {"lines": found.lines, "importances": shares, "trials": found.trials}
        except Exception as error:  # the rest of the page is of use without it
            self._found = {"lines": [f"The search could not be explained: {error}"], "importances": []}
            self._basis = None
        finally:
            now = time.monotonic()
            self._rest_until = now + max(_LEAST_REST_S, _REST_PER_WORK * (now - began))
            self._idle.set()


def basis_of(trials: Sequence[Trial], overview: Overview) -> Hashable:
    """It changes when the explanation may: with the ended trials, the leader or the settings."""
    ranks = (each.rank(overview.objectives) for each in trials)
    ended = tuple((each.number, each.updated) for each in trials if each.state.ended)
    return len(overview.revisions), min(filter(None, ranks), default=None), hash(ended)
