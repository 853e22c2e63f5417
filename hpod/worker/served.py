"""An experiment as one supervisor knows it."""

from __future__ import annotations

import asyncio
import collections
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from hpod.devices.environment import thread_environment
from hpod.devices.placement import Request
from hpod.model.experiment import PICKLED, PYTHON, Experiment, Revision
from hpod.model.messages import Work
from hpod.spec.settings import Settings
from hpod.worker.launcher import Recipe

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_WITHHELD = ("HPOD_BROKER", "HPOD_TRIAL")


class Version:
    """A revision, fitted to this machine."""

    def __init__(self, revision: Revision, environ: Mapping[str, str]) -> None:
        self.number = revision.number
        self.code = revision.code
        self.settings = Settings.from_dict(revision.settings)
        self.folder: asyncio.Future[Path] | None = None  # the unpacked snapshot
        self.links: dict[str, str] = {}
        self._inherited = {name: value for name, value in environ.items() if name not in _WITHHELD}
        self._recipes: dict[int, Recipe] = {}

    def why_unfit(self) -> str | None:
        """It is asked again and again, since a missing folder may appear."""
        if self.code.python not in (None, PYTHON) and (self.settings.run or "").startswith(PICKLED):
            return f"the function was pickled by Python {self.code.python}, but it runs Python {PYTHON}"
        for key, value in self.settings.env.items():
            for name in _VARIABLE.findall(value):
                if name not in self._inherited:
                    return f"env.{key} needs the variable {name}, but it was started without that"
        for link in self.code.links:
            places = [os.path.join(folder, link) for folder in (self.code.folder, _own_folder())]
            if (found := next((each for each in places if os.path.exists(each)), None)) is None:
                lacked = " or ".join(dict.fromkeys(places))
                return f"the trials need the linked path {link}, but it has no {lacked}"
            self.links[link] = found
        return None

    def recipe(self, threads: int) -> Recipe:
        if threads not in self._recipes:
            own = {
                key: _VARIABLE.sub(lambda match: self._inherited.get(match[1], ""), value)
                for key, value in self.settings.env.items()
            }
            # Without this, asking torch whether there is a GPU would start CUDA, which no fork survives.
            env = {"PYTORCH_NVML_BASED_CUDA_CHECK": "1", **self._inherited, **own}
            env |= thread_environment(threads, env)
            preload = () if self.settings.command else self.code.preload
            self._recipes[threads] = Recipe(tuple(sorted(env.items())), preload)
        return self._recipes[threads]

    def request(self, work: Work | None) -> Request:
        if work is None:
            return Request(self.settings.resources)
        return Request(self.settings.resources, work.learned_gpu_bytes, work.alone, work.solo)


def _own_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return os.sep


@dataclass(frozen=True)
class Claim:
    work: Work
    token: str
    time: float  # on the monotonic clock


@dataclass(frozen=True)
class Claiming:
    """A claim on its way."""

    reply: asyncio.Future[list[Work]]
    token: str
    time: float


@dataclass
class Served:
    record: Experiment
    version: Version
    versions: dict[int, Version] = field(default_factory=dict)
    wanted: bool = True  # False once it no longer runs; it is left when its last attempt has ended
    join: int | None = None  # the number of the join that is in force
    workers: tuple[str, ...] = ()
    unfit: str | None = None  # why this supervisor can take none of its trials
    refusal: str | None = None  # why not now
    may_have_work: bool = True
    head: Work | None = None  # the latest seen, as a guide to what the next will ask for
    claims: collections.deque[Claim] = field(default_factory=collections.deque)  # not started yet
    claiming: Claiming | None = None
    attempts: int = 0  # started, and not yet acknowledged as ended
    freed: float = -float("inf")  # when one of its attempts last gave up a worker
    peeked: float = -float("inf")
    used: float = 0.0  # devices or cores, times seconds
    attempt_s: float | None = None  # a moving average
    driver_is_silent: bool = False

    @property
    def id(self) -> str:
        return self.record.id
