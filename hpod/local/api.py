"""`hpod.run`, `hpod.connect` and `hpod.load`."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hpod.local import running
from hpod.local.connecting import connect as connect
from hpod.model.errors import InputError
from hpod.spec.keywords import Keys, takes_keys

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from hpod.client.project import Given
    from hpod.results.results import Results


@takes_keys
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
    **keys: Unpack[Keys],
) -> Results:
    """Run an experiment on this machine, and return its results when it has ended.

    It starts the broker and the workers that the experiment needs.

    Args:
        given: The function or `Trainable` class to run, an experiment file, or a mapping of its keys.
        devices: The GPUs to use, as indices, ranges or UUIDs. By default all are used.
        workers: A fixed number of trials to run at a time.
        device_sharing: Run several trials on each GPU.
        cpu: Hide every GPU from the trials.
        debug: Run the trials one by one in this process, so that `breakpoint()` works.
        fresh: Start a new experiment, even if one with these settings and this code could be continued.
        quiet: Print no progress on stderr.
        broker: The broker to use, as for `hpod.connect`.
        **keys: Any keys of the experiment file. They are laid over those of `given`.

    Raises:
        InputError: A key is unknown, or its value is wrong.
        HpodError: The experiment failed.

    Example:
        def train(config):
            return (config["lr"] - 0.01) ** 2

        results = hpod.run(train, space={"lr": "loguniform(1e-4, 1e-1)"}, minimize="loss", trials=8)
        print(results.best.config)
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
    """Read the results of an experiment, from the broker or from an exported folder.

    Args:
        source: The experiment's name, or the path of its export. A path needs no broker.
        broker: The broker to use, as for `hpod.connect`.

    Example:
        best = hpod.load("digits").best
        print(best.score, best.config)
    """
    if isinstance(source, str) and "/" not in source and not source.startswith("."):
        try:
            return connect(broker).experiment(source).results()
        except InputError:
            if not os.path.isdir(source):
                raise
    from hpod.results.folder import FolderSource
    from hpod.results.results import Results

    return Results(FolderSource(Path(source)))
