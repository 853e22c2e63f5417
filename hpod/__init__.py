"""Distributed hyperparameter optimisation.

The names below, `hpod.testing`, `hpod.torch` and what the manual imports from `hpod.integrations` are
the public interface. They load at first use, so that `import hpod` in a training script costs nothing.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hpod.client.client import Client as Client
    from hpod.client.experiment import Experiment as Experiment
    from hpod.devices.groups import make_device_groups as make_device_groups
    from hpod.integrations.catalogue import register_callback as register_callback
    from hpod.local.api import connect as connect
    from hpod.local.api import load as load
    from hpod.local.api import run as run
    from hpod.model.callbacks import Callback as Callback
    from hpod.model.callbacks import CallbackList as CallbackList
    from hpod.model.errors import BrokerError as BrokerError
    from hpod.model.errors import HpodError as HpodError
    from hpod.model.errors import HpodWarning as HpodWarning
    from hpod.model.errors import InputError as InputError
    from hpod.model.plugins import Decision as Decision
    from hpod.model.plugins import Drop as Drop
    from hpod.model.plugins import Problem as Problem
    from hpod.model.plugins import Result as Result
    from hpod.model.plugins import Resume as Resume
    from hpod.model.plugins import Scheduler as Scheduler
    from hpod.model.plugins import Searcher as Searcher
    from hpod.model.plugins import TrialView as TrialView
    from hpod.results.results import Results as Results
    from hpod.results.trial import TrialResult as TrialResult
    from hpod.runtime.adapters import register_state_adapter as register_state_adapter
    from hpod.runtime.trainable import Trainable as Trainable
    from hpod.runtime.trial import Trial as Trial
    from hpod.runtime.trial import current_trial as current_trial
    from hpod.runtime.trial import report as report
    from hpod.search.catalogue import register_hpo as register_hpo
    from hpod.search.catalogue import register_scheduler as register_scheduler
    from hpod.search.catalogue import register_searcher as register_searcher

__version__ = "0.1.0"

_NAMES = {
    "client.client": ("Client",),
    "client.experiment": ("Experiment",),
    "devices.groups": ("make_device_groups",),
    "integrations.catalogue": ("register_callback",),
    "local.api": ("connect", "load", "run"),
    "model.callbacks": ("Callback", "CallbackList"),
    "model.errors": ("BrokerError", "HpodError", "HpodWarning", "InputError"),
    "model.plugins": (
        "Decision",
        "Drop",
        "Problem",
        "Result",
        "Resume",
        "Scheduler",
        "Searcher",
        "TrialView",
    ),
    "results.results": ("Results",),
    "results.trial": ("TrialResult",),
    "runtime.adapters": ("register_state_adapter",),
    "runtime.trainable": ("Trainable",),
    "runtime.trial": ("Trial", "current_trial", "report"),
    "search.catalogue": ("register_hpo", "register_scheduler", "register_searcher"),
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}
_SUBMODULES = ("testing", "torch")

if not TYPE_CHECKING:  # or a type checker would accept every misspelt name
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return importlib.import_module(f"hpod.{name}")
        if name not in _MODULES:
            raise AttributeError(f"module 'hpod' has no attribute {name!r}")
        found = globals()[name] = getattr(importlib.import_module(f"hpod.{_MODULES[name]}"), name)
        return found

    def __dir__() -> list[str]:
        return [*__all__, *_SUBMODULES, "__version__"]
