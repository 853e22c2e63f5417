"""An experiment as one supervisor knows it."""

from __future__ import annotations

import asyncio
import collections
from dataclasses import dataclass, field

from hpod.model.experiment import Experiment
from hpod.model.messages import Work
from hpod.worker.local_revision import LocalRevision as LocalRevision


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
    version: LocalRevision
    versions: dict[int, LocalRevision] = field(default_factory=dict)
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
