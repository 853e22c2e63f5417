"""The bodies of the queues' messages.

A *ticket* numbers a trial's work messages. Each attempt has one, but a ticket that is withdrawn before
it starts has no attempt.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Any

from hpod.model.progress import Progress
from hpod.model.ranges import Range
from hpod.model.states import Outcome


class Queue(str, enum.Enum):
    WORK = "work"
    RESULT = "result"
    WORKER_JOIN = "worker_join"
    WORKER_LEAVE = "worker_leave"
    REQUEST = "request"


class Halt(str, enum.Enum):
    """What a driver may tell a running attempt."""

    STOP = "stop"  # end at the next report
    PAUSE = "pause"  # save and end at the next report
    CANCEL = "cancel"  # end at the next report, or be killed shortly
    DROP = "drop"  # the ticket is closed: nothing more from it counts


@dataclass(frozen=True)
class Blob:
    """A stored archive of a folder."""

    id: str
    size: int
    sha256: str
    url: str | None = None  # None: in the broker
    has_links: bool = False  # a worker of the first release could not unpack it


@dataclass(frozen=True)
class Checkpoint:
    blob: Blob
    progress: Progress


@dataclass(frozen=True)
class Work:
    trial: int
    ticket: int
    attempt: int
    revision: int
    params: dict[str, Any]
    seed: int
    progress: Progress  # where the attempt starts
    checkpoint: Blob | None = None
    inherited: bool = False  # the checkpoint was made with other parameters
    rungs: tuple[int, ...] | None = ()  # the steps at which to wait for a verdict; None: all
    heard: int = 0  # the scheduler has judged the steps up to here
    alone: bool = False  # no other trial on its devices
    solo: bool = False  # no other trial on its supervisor
    learned_gpu_bytes: int | None = None
    avoid: tuple[str, ...] = ()  # supervisors
    files: Blob | None = None  # what earlier attempts left in `trial.dir`
    outputs: Blob | None = None  # and in their working directories
    # For parameters that it may ask for: the values that it must get, and those that it gets if they fit.
    answers: dict[str, Any] = field(default_factory=dict)
    offers: dict[str, Any] = field(default_factory=dict)
    point: int | None = None  # the configuration's number, where it cannot be told from the trial's


@dataclass(frozen=True)
class Verdict:
    trial: int
    ticket: int
    supervisor: str | None  # whom to wake, if known
    cleared: int = 0  # the attempt may train on past this step
    halt: Halt | None = None
    hurry: bool = False  # a user has cancelled, and is not kept waiting for uploads


@dataclass(frozen=True)
class Started:
    time: float
    worker: str
    host: str
    devices: tuple[str, ...] = ()
    pid: int | None = None
    threads: int | None = None  # of each process. Sums in floating point depend on it


@dataclass  # a frozen one takes three times as long to make
class Reported:
    time: float
    step: int
    index: int  # counts the trial's reports from 1, across attempts, and again if its code starts over
    metrics: dict[str, Any]
    advanced: bool = True  # it holds the objective, and so made a step
    final: bool = False  # the trial makes no step after it
    fold: int = 0
    decisive: bool = False  # it is the score, whatever was reported before it


@dataclass(frozen=True)
class Asked:
    """The trial has asked for parameters, and got these values."""

    params: dict[str, Any]
    ranges: dict[str, Range]
    returns_score: bool = False  # what it reports before its end is only for the scheduler


@dataclass(frozen=True)
class Warned:
    text: str


@dataclass(frozen=True)
class Saved:
    checkpoint: Checkpoint
    best: bool  # it holds the state that the score comes from


@dataclass(frozen=True, slots=True)
class Usage:
    cpu_seconds: float | None = None
    peak_memory_bytes: int | None = None
    peak_gpu_bytes: int | None = None


@dataclass(frozen=True)
class Ended:
    time: float
    outcome: Outcome
    reason: str = ""
    traceback: str = ""
    stderr: str = ""
    usage: Usage = Usage()
    shared: bool = False  # other trials were on its devices
    files: Blob | None = None
    warnings: tuple[str, ...] = ()
    outputs: Blob | None = None
    cut_short: bool = False  # hpod ended code that had more to do
    fatal: bool = False  # the experiment itself is set up wrongly, so no trial should follow
    disk_was_full: bool = False
    handled: bool = False  # the script that submitted it has taken its error, and decides what follows
    feasible: bool = True  # by constraints that only that script knows


@dataclass(frozen=True)
class Joined:
    number: int  # rises with each join of this supervisor
    host: str
    workers: tuple[str, ...]


@dataclass(frozen=True)
class Left:
    number: int  # the join that it ends
    lost: bool = False


@dataclass(frozen=True)
class Request:
    """What a user asks of a driver."""

    action: str
    trials: tuple[int, ...] = ()
    revision: int | None = None
    reason: str = ""
    params: dict[str, Any] | None = None  # of a hunch


@dataclass(frozen=True)
class Message:
    """A body with its place in a queue. A result's `sequence` counts from 0 within its ticket."""

    queue: Queue
    id: str
    body: Any  # one of KINDS' classes, or Unreadable
    supervisor: str = ""
    trial: int = -1
    ticket: int = -1
    sequence: int = -1


@dataclass(frozen=True)
class Unreadable:
    why: str


@dataclass(frozen=True)
class Event:
    """Something that a round decided, for the plug-ins that follow the journal."""

    kind: str
    trial: int
    data: dict[str, Any] = field(default_factory=dict)


KINDS: dict[Queue, dict[str, type]] = {
    Queue.RESULT: {
        "started": Started,
        "reported": Reported,
        "asked": Asked,
        "saved": Saved,
        "warned": Warned,
        "ended": Ended,
    },
    Queue.WORKER_JOIN: {"joined": Joined},
    Queue.WORKER_LEAVE: {"left": Left},
    Queue.REQUEST: {"request": Request},
}
