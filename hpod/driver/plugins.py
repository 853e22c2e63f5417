"""Builds a revision's plug-ins, importing from its code snapshot where they are the user's own."""

from __future__ import annotations

import importlib
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from hpod.engine.engine import Setup
from hpod.model.errors import HpodError
from hpod.model.experiment import Code, Revision
from hpod.model.pickles import PICKLED, PYTHON
from hpod.model.plugins import Scheduler, Searcher
from hpod.search import catalogue
from hpod.spec.settings import Settings
from hpod.store.store import Store

T = TypeVar("T")
_INTEGRATIONS = "hpod.integrations."


class Plugins:
    def __init__(self, store: Store, scratch: str | None) -> None:
        self._store = store
        self._scratch = scratch
        self._folder: Path | None = None

    def setup(self, revision: Revision) -> Setup:
        settings = Settings.from_dict(revision.settings)
        self.unload()
        if settings.callbacks or own_searcher(settings) or own_scheduler(settings):
            self._folder = Path(tempfile.mkdtemp(prefix="hpod-driver-", dir=self._scratch))
            self._store.code.extract(revision.code.blob, self._folder / "code")
            sys.path[:0] = [str(self._folder / "code" / each) for each in (".", *revision.code.import_paths)]
            importlib.invalidate_caches()
        return Setup(
            settings,
            revision.seed,
            lambda: _made(catalogue.make_searcher, settings, revision.code),
            lambda: _made(catalogue.make_scheduler, settings, revision.code),
            revision.warm_start,
        )

    def bare_setup(self, revision: Revision) -> Setup:
        """Without any of the user's code. Such an engine can pause, cancel and record, but not search."""
        settings = Settings.from_dict(revision.settings)
        if own_scheduler(settings):
            return Setup(settings, revision.seed, Searcher, Scheduler)
        return Setup(settings, revision.seed, Searcher, lambda: catalogue.make_scheduler(settings))

    def unload(self) -> None:
        """Forget the snapshot's modules, so that an update's are imported afresh."""
        if self._folder is None:
            return
        inside = str(self._folder)
        sys.path[:] = [each for each in sys.path if not each.startswith(inside)]
        for name, module in list(sys.modules.items()):
            origin = getattr(getattr(module, "__spec__", None), "origin", None)
            if isinstance(origin, str) and origin.startswith(inside):
                del sys.modules[name]
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder = None


def own_searcher(settings: Settings) -> bool:
    """Whether it may come from the snapshot. An Optuna sampler is named in an option."""
    plugin = settings.searcher
    is_hpods = catalogue.searchers.is_built_in(plugin.name) or plugin.name.startswith(_INTEGRATIONS)
    return not is_hpods or ":" in str(list(plugin.options.values()))


def own_scheduler(settings: Settings) -> bool:
    name = settings.scheduler.name
    return not (catalogue.schedulers.is_built_in(name) or name.startswith(_INTEGRATIONS))


def _made(make: Callable[[Settings], T], settings: Settings, code: Code) -> T:
    names = f"{settings.searcher} {settings.scheduler}"
    if code.python not in (None, PYTHON) and PICKLED in names:
        raise HpodError(
            f"it was pickled by Python {code.python}, and the driver runs {PYTHON}. Name it as module:Class"
        )
    return make(settings)
