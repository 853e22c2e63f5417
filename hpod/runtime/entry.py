"""Importing the function or class that `run` names."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import os
import sys
from typing import Any

from hpod.model.errors import InputError
from hpod.model.pickles import PICKLED
from hpod.model.registry import import_object
from hpod.runtime import distributed, randomness, workspace
from hpod.runtime.job import Job

#: True where trials run in the process that submitted them.
in_script = False


class _StartedSearch(BaseException):
    """Ends the import of a script that has no `__main__` guard, where it calls `hpod.run`."""

    def __init__(self, modules: dict[str, Any]) -> None:
        self.modules = modules


def load(job: Job) -> Any:
    assert job.run is not None
    root = job.imported
    module = job.run.rpartition(":")[0]
    folders = [root]
    if module.endswith(".py"):  # as when it is run as a script, its neighbours can be imported
        folders.append(os.path.dirname(os.path.join(root, module)))
    folders += workspace.import_paths(job)
    sys.path[:0] = [each for each in dict.fromkeys(folders) if each not in sys.path]
    sys.argv = [module]
    for library in {"numpy", "torch"}.intersection(job.preload).difference(sys.modules):
        with contextlib.suppress(ImportError):  # it must be loaded to be seeded
            importlib.import_module(library)
    if job.ranks is not None:
        distributed.join(job)
    has_script = _has_script(job)
    # In the script, all calls of the function share what its modules drew as they were imported.
    seeded = randomness.seed(0 if has_script else job.seed)
    target = _from_script(job) if has_script else _imported(job.run)
    if not callable(target):
        raise InputError(f"run: {job.run} is a {type(target).__name__}, not a function or a Trainable class.")
    # A reused process imports only once, and its trials must draw the same numbers as any other's.
    if job.resident or has_script or seeded != randomness.libraries():
        randomness.seed(job.seed)
    return target


def refuse_search_at_import() -> None:
    """For `hpod.run`: each trial would start the search again, and so would its trials."""
    frame = inspect.currentframe()
    while frame:
        if frame.f_code is _imported.__code__:
            raise _StartedSearch(dict(sys.modules))
        frame = frame.f_back


def _imported(run: str) -> Any:
    try:
        return import_object(run)
    except _StartedSearch as stop:
        # Python has dropped the modules that it had not finished.
        sys.modules.update({name: each for name, each in stop.modules.items() if name not in sys.modules})
    try:
        return import_object(run)
    except InputError:
        raise InputError(
            f"run: importing {run} calls hpod.run before that name is defined. "
            'Put the call under `if __name__ == "__main__":`.'
        ) from None


def _has_script(job: Job) -> bool:
    is_pickled = (job.run or "").startswith(f"{PICKLED}:")
    return is_pickled and os.path.exists(os.path.join(job.imported, f"{PICKLED}.script"))


def _from_script(job: Job) -> Any:
    from hpod.runtime import script_directory
    from hpod.runtime.script import Main

    main = Main.current if job.resident and not in_script else None
    is_new = main is None
    main = main or Main(job.imported, in_script)
    sys.modules["__main__"] = main.module
    sys.argv = list(main.script.arguments)
    script_directory.enter(main.script.directory, watch=is_new and not in_script)
    if is_new:
        main.set_up()
    return main.function()
