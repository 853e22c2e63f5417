"""What own loops report after `max_steps`: the end of the last step, a closing test, or one step too many."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from hpod.model.progress import Progress

_MOST_CLOSING = 100  # reports of the objective


class Overtime:
    """What may belong to a further step is held back, and counts only if the code ends by itself."""

    def __init__(self, progress: Progress, objective: str) -> None:
        self.held: list[dict[str, Any]] = []
        self._objective = objective
        self._step = progress.step
        self._known: Collection[str] = set(progress.last)
        self._early = set(progress.early)
        self._closing = 0

    def trains_on(self, metrics: Mapping[str, Any], step: int | None, is_unusual: bool) -> bool:
        """A report that has a new name, or `is_unusual` in another way, is a closing one."""
        if self._objective not in metrics or step == self._step:
            return False
        self._closing += 1
        is_closing = is_unusual or any(name not in self._known for name in metrics)
        return not is_closing or self._closing > _MOST_CLOSING

    def holds_back(self, metrics: dict[str, Any], step: int | None) -> bool:
        if step == self._step and not self.held:
            return False
        is_doubtful = step is not None or self._objective in metrics or not self._early.isdisjoint(metrics)
        if not self.held and not is_doubtful:
            return False
        if self.held and self._objective not in metrics and self.held[-1].keys() == metrics.keys():
            self.held.pop()  # they may come with every batch
        self.held.append(metrics)
        return True
