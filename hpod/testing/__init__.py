"""The simulator, and contract suites for plug-ins. They load at first use."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hpod.testing.contracts import SchedulerContract, SearcherContract
    from hpod.testing.simulator import simulate

__all__ = ["SchedulerContract", "SearcherContract", "simulate"]
_MODULES = {"SchedulerContract": "contracts", "SearcherContract": "contracts", "simulate": "simulator"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
