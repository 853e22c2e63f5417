"""An experiment's stored records: what was submitted, where it stands, and its journal's rounds."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from hpod.model.messages import Blob, Event, Verdict, Work
from hpod.model.states import ExperimentState, TrialState
from hpod.model.trial import Trial


@dataclass(frozen=True)
class Checkout:
    """Where the git repository around the code stood."""

    top: str  # from the code's folder, such as `..`
    commit: str | None
    branch: str | None
    dirty: bool | None = None  # it differed from the commit. None: not recorded


@dataclass(frozen=True)
class Code:
    blob: Blob
    digest: str
    folder: str  # where it was taken from
    links: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    preload: tuple[str, ...] = ()  # the heavy libraries that it imports
    python: str | None = None  # the version that its pickles need
    file: str | None = None  # the experiment file, which the digest leaves out
    import_paths: tuple[str, ...] = ()  # its folders that modules are imported from, such as `src`
    neighbours: tuple[str, ...] = ()  # paths such as `../datasets`, which are linked where they exist
    checkout: Checkout | None = None
    modules: tuple[str, ...] = ()  # of hpod's own, those that its pickled function imports
    packages: dict[str, str] = field(default_factory=dict)  # versions where it was submitted, and Python's


@dataclass(frozen=True)
class EarlierTrial:
    """An ended trial of an earlier experiment."""

    params: dict[str, Any]
    scores: dict[str, float]
    state: TrialState = TrialState.COMPLETED
    step: int = 0


@dataclass(frozen=True)
class Revision:
    """What to run. It never changes; an update adds the next."""

    number: int
    settings: dict[str, Any]
    seed: int
    code: Code
    warm_start: tuple[EarlierTrial, ...] = ()


@dataclass(frozen=True)
class Extended:
    """The trials of another experiment that an experiment trains on, in the order of its own."""

    name: str
    trials: tuple[int, ...]
    from_start: bool = False


@dataclass(frozen=True)
class Experiment:
    id: str
    name: str
    family: str  # `digits`, for `digits-2`
    folder: str
    created: float
    pool: str
    priority: float = 0
    state: ExperimentState = ExperimentState.RUNNING
    revision: int = 0
    benched: tuple[str, ...] = ()
    extends: Extended | None = None


@dataclass
class Standing:
    """The counters and conclusions that every round carries.

    `state`, `ending`, `search_over`, `spent`, `confirming` and `was_cancelled` are the stored form of the
    state machine in engine/phases.py, which every released version can read. Decide by the machine.
    """

    state: ExperimentState = ExperimentState.RUNNING
    reason: str = ""
    detail: str = ""  # a traceback that explains the state
    ending: ExperimentState | None = None  # the state to take when the last attempt has ended
    closing: int | None = None  # the round that told the plug-ins of the end
    revision: int = 0
    counts: dict[str, int] = field(default_factory=dict)
    points: int = 0
    steps: int = 0
    seconds: float = 0.0  # while at least one trial ran
    search_over: str = ""  # why no more configurations are taken
    spent: bool = False  # a budget or the target ended the search, and the trials with it
    confirming: bool = False
    was_cancelled: bool = False  # and runs only for a retry, after which it is cancelled again
    open_tickets: int = 0
    best: int | None = None
    best_score: float | None = None
    attempt_seconds: float | None = None  # a moving average
    peak_gpu_bytes: int | None = None
    waiting: str = ""
    benched: tuple[str, ...] = ()
    warnings: list[str] = field(default_factory=list)
    trust: str = ""  # the scheduler's words on early steps
    discovers: bool = False  # trials ask for parameters as they run

    @property
    def needs_driver(self) -> bool:
        return self.state is ExperimentState.RUNNING or self.open_tickets > 0


@dataclass(frozen=True)
class Memory:
    """A named state that outlives a driver, with the last round that it has seen."""

    round: int
    state: bytes


@dataclass
class Round:
    """One entry of the journal: all that a successor needs to publish it again."""

    number: int
    time: float
    standing: Standing
    observed: dict[str, list[str]] = field(default_factory=dict)  # message ids by queue
    trials: list[Trial] = field(default_factory=list)
    work: list[Work] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    deletions: list[Blob] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    memories: dict[str, Memory] = field(default_factory=dict)
