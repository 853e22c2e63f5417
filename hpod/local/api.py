"""`hpod.run`, `hpod.connect` and `hpod.load`."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpod.local import running
from hpod.local.connecting import connect as connect
from hpod.model.errors import InputError

if TYPE_CHECKING:
    from hpod.client.project import Given
    from hpod.results.results import Results


def run(
    given: Given,
    *,
    devices: str | Sequence[int | str] | None = None,
    workers: int | None = None,
    device_sharing: bool = False,
    cpu: bool = False,
    debug: bool = False,
    fresh: bool = False,
    quiet: bool = False,
    broker: str | None = None,
    **keys: Any,
) -> Results:
    """Run an experiment on this machine, with progress on stderr unless `quiet`.

    `given` is an experiment file, a mapping of its keys, or the function or Trainable class to run; `keys`
    are laid over it. Raises HpodError if the experiment fails.
    """
    _refuse_recursion()
    if workers is not None and (type(workers) is not int or workers < 1):
        raise InputError(f"workers: expected a whole number of 1 or more, got {workers!r}.")
    if devices is not None:
        devices = str(devices) if isinstance(devices, (str, int)) else ",".join(map(str, devices))
    options = {"devices": devices, "workers": workers, "device_sharing": device_sharing, "cpu": cpu}
    order = running.Order(given=given, keys=keys, fresh=fresh, broker=broker)
    experiment, status = running.run(order, options, None if quiet else sys.stderr, debug, mirror=False)
    status.raise_if_failed()
    return experiment.results()


def _refuse_recursion() -> None:
    """A script without a `__main__` guard calls `run` again in each process that imports it."""
    if entry := sys.modules.get("hpod.runtime.entry"):
        entry.refuse_search_at_import()
    processes = sys.modules.get("multiprocessing")
    here = inspect.currentframe()
    assert here and here.f_back and here.f_back.f_back
    caller = here.f_back.f_back
    is_import = caller.f_code.co_name == "<module>" and caller.f_globals.get("__name__") != "__main__"
    if processes and is_import and processes.current_process().name != "MainProcess":
        raise InputError(
            f"{caller.f_code.co_filename}:{caller.f_lineno}: a child process that imports this file would "
            'start the search again. Put the call under `if __name__ == "__main__":`.'
        )


def load(source: str | os.PathLike[str], broker: str | None = None) -> Results:
    """The results of an experiment in the broker, by its name, or of an exported folder, by its path."""
    if isinstance(source, str) and "/" not in source and not source.startswith("."):
        try:
            return connect(broker).experiment(source).results()
        except InputError:
            if not os.path.isdir(source):
                raise
    from hpod.results.folder import FolderSource
    from hpod.results.results import Results

    return Results(FolderSource(Path(source)))
