"""The folder of results that `hpod run` keeps up to date."""

from __future__ import annotations

import contextlib
import threading
import time
import warnings
from pathlib import Path

from hpod.client.experiment import Experiment, source_of
from hpod.client.exporting import Export, OccupiedError
from hpod.model.archive import OUTPUT_MARK
from hpod.model.errors import HpodError, HpodWarning

FOLDER = "hpod-results"
_EVERY_S = 1.0  # from the start of one pass to the next: the run waits for whatever is left at its end


class Mirror:
    """It is only a copy, so nothing that goes wrong with it stops the experiment."""

    def __init__(self, experiment: Experiment, base: Path) -> None:
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="mirror", daemon=True)
        self._export: Export | None = None
        try:
            self._export = _open(experiment, base / FOLDER)
            self._thread.start()
        except (OSError, OccupiedError) as error:
            _warn(error)

    @property
    def folder(self) -> Path | None:
        return self._export.folder if self._export else None

    def _follow(self) -> None:
        pause_s = _EVERY_S
        while self._export and not self._stop.wait(pause_s):
            began = time.monotonic()
            with contextlib.suppress(HpodError, OSError):  # the last pass reports what lasts
                self._export.sync()
            pause_s = max(0.0, began + _EVERY_S - time.monotonic())

    def abandon(self) -> None:
        self._stop.set()

    def finish(self) -> None:
        self._stop.set()
        if self._export:
            self._thread.join()
            try:
                self._export.finish()
            except (HpodError, OSError) as error:
                self._export = None
                _warn(error)


def _open(experiment: Experiment, root: Path) -> Export:
    if not root.exists():
        root.mkdir(exist_ok=True)
        (root / ".gitignore").write_text("*\n")
    (root / OUTPUT_MARK).touch()
    try:
        return Export(source_of(experiment), root / experiment.name)
    except OccupiedError:  # by a deleted experiment of that name, or another broker's
        return Export(source_of(experiment), root / f"{experiment.name}-{experiment.id[:6]}")


def _warn(error: Exception) -> None:
    message = f"{FOLDER} is not kept up to date ({error}). The broker has the results: see `hpod export`."
    warnings.warn(message, HpodWarning, stacklevel=3)
