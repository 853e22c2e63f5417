"""Importing the function or class that `run` names."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from typing import Any

from hpod.model.errors import InputError
from hpod.model.registry import import_object
from hpod.runtime import distributed, randomness
from hpod.runtime.job import Job


def load(job: Job) -> Any:
    assert job.run is not None
    root, module = job.imported, job.run.rpartition(":")[0]
    folders = [root]
    if module.endswith(".py"):  # as when it is run as a script, its neighbours can be imported
        folders.append(os.path.dirname(os.path.join(root, module)))
    sys.path[:0] = [each for each in dict.fromkeys(folders) if each not in sys.path]
    sys.argv = [module]
    for library in {"numpy", "torch"}.intersection(job.preload).difference(sys.modules):
        with contextlib.suppress(ImportError):  # it must be loaded to be seeded
            importlib.import_module(library)
    if job.ranks is not None:
        distributed.join(job)
    seeded = randomness.seed(job.seed)
    target = import_object(job.run)
    if not callable(target):
        raise InputError(f"run: {job.run} is a {type(target).__name__}, not a function or a Trainable class.")
    # A reused process imports only once, and its trials must draw the same numbers as any other's.
    if job.resident or seeded != randomness.libraries():
        randomness.seed(job.seed)
    return target
