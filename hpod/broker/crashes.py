"""Telling an experiment that kills its drivers from drivers that were killed."""

from __future__ import annotations

import signal

from hpod.model import driver_exit
from hpod.model.exits import describe_exit

_MOST_CRASHES = 3
_MOST_KILLS = 5
_KILLED = (-signal.SIGKILL, -signal.SIGTERM)


class Crashes:
    """Of one experiment's drivers, in a row.

    A kill may come from anywhere, so it counts only if it hits the same call of a plug-in each time, as when
    that call runs out of memory.
    """

    def __init__(self) -> None:
        self._count = 0
        self._calls: set[tuple[str, str]] = set()
        #: Once set, the next driver is to run no plug-in, and to pause the experiment with these words.
        self.verdict: dict[str, str] = {}

    def add(self, code: int, calls: set[tuple[str, str]], was_quick: bool) -> None:
        self.verdict = {}
        if code in (0, driver_exit.BROKER_TROUBLE) or (code in _KILLED and not calls):
            self._count = 0
            return
        repeated = calls & self._calls
        is_same = bool(repeated) or (was_quick and code not in _KILLED)
        self._count = self._count + 1 if is_same else 1
        self._calls = repeated or calls
        culprit = " or the ".join(sorted({plugin for plugin, _ in self._calls}))
        if code == driver_exit.STUCK:
            self.verdict = {"name": culprit, "verb": "did not", "summary": "return from a call"}
        elif self._count >= (_MOST_KILLS if code in _KILLED else _MOST_CRASHES):
            summary = f"{self._count} drivers in a row; the last {describe_exit(code)}"
            self.verdict = {"name": culprit or "experiment", "verb": "ended", "summary": summary}
