"""The base of measurements that add up over batches or epochs."""

from __future__ import annotations

import abc
import warnings
from collections.abc import Mapping
from typing import Any

from hpod.model.errors import HpodWarning


class Metric(abc.ABC):
    """The base of measurements that add up over batches or epochs.

    Override `state_dict` and `load_state_dict` too if it must outlast an interruption.
    """

    @abc.abstractmethod
    def update(self, *args: Any, **kwargs: Any) -> None:
        """Count one batch or observation. The subclass decides what `args` and `kwargs` are."""

    @abc.abstractmethod
    def compute(self) -> Any:
        """The value so far: a number, or a mapping that `trial.report` takes."""

    def state_dict(self) -> dict[str, Any]:
        """Return what a checkpoint should hold. The base only warns that the metric will not resume."""
        self._warn("state_dict")
        return {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore `state`. The base only warns that the metric will not resume."""
        self._warn("load_state_dict")

    def _warn(self, method: str) -> None:
        message = (
            f"{type(self).__name__} has no {method}, so it will not resume: it starts again from nothing."
        )
        warnings.warn(message, HpodWarning, stacklevel=3)
