"""Where an experiment stands, who works on it, and why it waits."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hpod.client import upgrades
from hpod.client.reading import BrokerSource
from hpod.client.snapshot.snapshot import listed
from hpod.model.errors import HpodError
from hpod.model.experiment import Experiment, Extended, Standing
from hpod.model.fleet import DriverStatus, LauncherStatus, SupervisorStatus
from hpod.model.messages import Queue
from hpod.model.states import ExperimentState, TrialState
from hpod.model.units import count
from hpod.results.source import Git
from hpod.store.queues import Depth
from hpod.store.store import Store

_QUEUES = (Queue.WORK, Queue.RESULT, Queue.WORKER_JOIN, Queue.WORKER_LEAVE)


@dataclass(frozen=True)
class Driver:
    host: str
    pid: int


@dataclass(frozen=True)
class Worker:
    id: str
    host: str
    pid: int  # its supervisor's
    devices: tuple[str, ...]
    benched: bool


@dataclass(frozen=True)
class Transfer:
    """One that has taken more than a moment."""

    host: str
    trial: int | None
    content: str  # code, checkpoint, files, outputs, log or results
    direction: str  # up or down
    moved_bytes: int
    total_bytes: int


@dataclass(frozen=True)
class BestSoFar:
    number: int
    score: float | None


@dataclass(frozen=True)
class Status:
    name: str
    state: ExperimentState
    reason: str
    detail: str  # a traceback that explains the state
    waiting: str | None
    trials: dict[str, int]  # by state
    budget: int | None  # the number of trials ordered
    steps: int
    seconds: float  # while at least one trial ran
    minimize: tuple[str, ...]
    maximize: tuple[str, ...]
    best: BestSoFar | None  # None with several objectives
    created: float
    folder: str
    pool: str
    priority: float
    revision: int
    driver: Driver | None
    workers: tuple[Worker, ...]
    devices: tuple[dict[str, Any], ...]
    queues: dict[str, Depth]
    warnings: tuple[str, ...]
    transfers: tuple[Transfer, ...] = ()
    trust: str = ""  # how far the scheduler trusts early steps
    git: Git | None = None  # None: the code is in no repository
    packages: dict[str, str] = dataclasses.field(default_factory=dict)  # versions where it was submitted
    extends: Extended | None = None
    demand: int = 0  # how many trials could run at once now, counting those that do

    @property
    def ended_trials(self) -> int:
        return sum(self.trials[each.value] for each in TrialState if each.ended)

    @property
    def settled(self) -> bool:
        """Whether waiting is of no use: it has ended, or a plug-in's error has paused it."""
        return self.state.ended or (self.state is ExperimentState.PAUSED and bool(self.detail))

    def raise_if_failed(self) -> None:
        """Also if a plug-in's error has paused it."""
        if self.state is ExperimentState.FAILED or (self.settled and not self.state.ended):
            what = "failed" if self.state.ended else "is paused"
            detail = f"\n\n{self.detail.rstrip()}" if self.detail else ""
            raise HpodError(f"{self.name} {what}: {self.reason}{detail}")

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def read_status(store: Store, source: BrokerSource, queues: bool) -> Status:
    record = source.record()
    _, standing = store.journal.standing(record.id)
    settings = source.settings(standing.revision)
    code = source.revision(standing.revision).code
    driver = store.leases.driver(record.id)
    fleet = {} if standing.state.ended else read_fleet(store, record)
    launchers = [] if fleet or standing.state.ended else store.leases.launchers()
    coming = "; ".join(each.note for each in launchers if _serves(each, record))
    fleet = upgrades.with_reasons(store, record, fleet)
    held_back, wanted = store.work.waiting_needs(record.id) if fleet or queues else (0, set())
    too_old = upgrades.passed_over(
        wanted, {name: each for name, each in fleet.items() if record.id not in each.refusals}
    )
    transfers = tuple(_transfers(record, fleet))
    # One that is merely full refuses too, which is no cause for concern.
    unfit = {name: each for name, each in fleet.items() if not each.workers.get(record.id)}
    of_workers = [
        *_refusals(record, unfit, with_output=True),
        *too_old.values(),
        *upgrades.outdated(record, fleet),
    ]
    objectives = settings.objectives
    best = standing.best
    size = None if standing.discovers else settings.space.size
    points = min((each for each in (settings.trials, size) if each is not None), default=None)
    if settings.trials is None and settings.trials_defaulted:
        points = None
    return Status(
        name=record.name,
        state=standing.state,
        reason=standing.reason,
        detail=standing.detail,
        waiting=_waiting(record, standing, driver, fleet, too_old, transfers, coming),
        trials={each.value: standing.counts.get(each.value, 0) for each in TrialState},
        budget=None if points is None else max(points * settings.repeats, sum(standing.counts.values())),
        steps=standing.steps,
        seconds=standing.seconds,
        minimize=tuple(each.name for each in objectives if not each.maximize),
        maximize=tuple(each.name for each in objectives if each.maximize),
        best=None if best is None or len(objectives) > 1 else BestSoFar(best, standing.best_score),
        created=record.created,
        folder=record.folder,
        pool=record.pool,
        priority=record.priority,
        revision=standing.revision,
        driver=Driver(driver.host, driver.pid) if driver and driver.live else None,
        workers=tuple(
            Worker(worker.id, each.host, each.pid, worker.devices, name in standing.benched)
            for name, each in fleet.items()
            for worker in each.workers.get(record.id, ())
        ),
        devices=tuple(
            {"host": each.host, **dataclasses.asdict(device)}
            for each in fleet.values()
            for device in each.devices
        ),
        queues=_depths(store, record, held_back) if queues else {},
        warnings=tuple(dict.fromkeys([*standing.warnings, *of_workers])),
        transfers=transfers,
        trust=standing.trust,
        git=Git.of(code),
        packages=code.packages,
        extends=record.extends,
        demand=driver.demand if driver and driver.live and standing.state is ExperimentState.RUNNING else 0,
    )


def read_fleet(store: Store, record: Experiment) -> dict[str, SupervisorStatus]:
    """The supervisors that serve it, by identity."""
    return {name: each for name, each in store.leases.supervisors().items() if _serves(each, record)}


def _serves(process: SupervisorStatus | LauncherStatus, record: Experiment) -> bool:
    return process.only == record.name or (process.only is None and process.pool == record.pool)


def _depths(store: Store, record: Experiment, held_back: int) -> dict[str, Depth]:
    """`held_back`: work for later releases, which is pending under another name."""
    depths = {each.value: store.queues.depth(each, record.id) for each in _QUEUES}
    work = depths[Queue.WORK.value]
    return depths | {Queue.WORK.value: Depth(work.pending + held_back, max(0, work.actioned - held_back))}


def _transfers(record: Experiment, fleet: Mapping[str, SupervisorStatus]) -> Iterator[Transfer]:
    for supervisor in fleet.values():
        for each in supervisor.transfers:
            if each.experiment == record.id:
                yield Transfer(
                    supervisor.host,
                    each.trial,
                    each.content,
                    each.direction,
                    each.moved_bytes,
                    each.total_bytes,
                )


def _refusals(
    record: Experiment, fleet: Mapping[str, SupervisorStatus], with_output: bool = False
) -> list[str]:
    """A refusal's further lines are a tool's output, which machines that share it show once."""
    refusing = (each for each in fleet.values() if record.id in each.refusals)
    texts: dict[str, str] = {}
    for each in refusing:
        reason, _, output = each.refusals[record.id].partition("\n")
        is_new = with_output and output not in texts.values()
        texts.setdefault(f"the worker on {each.host} takes no trial: {reason}", output if is_new else "")
    return [f"{text}\n{output}".rstrip() for text, output in texts.items()]


def _waiting(
    record: Experiment,
    standing: Standing,
    driver: DriverStatus | None,
    fleet: Mapping[str, SupervisorStatus],
    too_old: Mapping[str, str],
    transfers: Sequence[Transfer],
    coming: str,
) -> str | None:
    """`coming`: what launchers say of the workers that they have asked for."""
    if standing.state.ended:
        return None
    if standing.state is ExperimentState.PAUSED:
        paused = f"it is paused ({standing.reason}); `hpod resume {record.name}` continues it"
        return "; ".join(filter(None, [paused, still_running(standing.counts)]))
    causes = [_driver_cause(driver)]
    if not standing.ending:
        of_workers = coming or _worker_cause(record, standing, fleet, too_old)
        causes.append(of_workers or _download_cause(standing, transfers))
    return "; ".join(filter(None, causes)) or standing.waiting or None


def still_running(counts: Mapping[str, int]) -> str:
    """Of a paused experiment."""
    if not (running := counts.get(TrialState.RUNNING.value)):
        return ""
    return f"{count(running, 'trial')} will hold a worker until the next report, or until `hpod cancel`"


def _driver_cause(driver: DriverStatus | None) -> str:
    if driver and driver.live:
        return driver.note
    why = f" ({driver.note})" if driver and driver.note else ""
    return f"no driver is running{why}: `hpod broker start` or `hpod driver` provides one"


def _download_cause(standing: Standing, transfers: Sequence[Transfer]) -> str:
    downloads = [each for each in transfers if each.direction == "down"]
    if standing.counts.get(TrialState.RUNNING.value) or not downloads:
        return ""
    return f"the worker on {downloads[0].host} is fetching the {downloads[0].content}"


def _worker_cause(
    record: Experiment, standing: Standing, fleet: Mapping[str, SupervisorStatus], too_old: Mapping[str, str]
) -> str:
    if not fleet:
        option = "" if record.pool == "default" else f" --pool {record.pool}"
        return f"no worker serves the pool {record.pool}: start one with `hpod worker{option}`"
    notes = [f"on {each.host}, {why}" for each in fleet.values() if (why := each.preemption.get(record.id))]
    if notes and standing.counts.get(TrialState.QUEUED.value):
        return "; ".join(list(dict.fromkeys(notes))[:3])
    if standing.counts.get(TrialState.RUNNING.value):
        return ""
    willing = [each for each in fleet.values() if record.id not in each.refusals]
    if not willing:
        return "; ".join(_refusals(record, fleet)[:3])
    if all(record.id in each.building for each in willing):
        hosts = list(dict.fromkeys(each.host for each in willing))
        return f"its environment is being built on {listed(hosts)}"
    if len(too_old) == len(willing):
        return "; ".join(list(dict.fromkeys(too_old.values()))[:3])
    others_run = all(any(n for name, n in each.running.items() if name != record.id) for each in willing)
    if others_run and not standing.waiting and not any(each.running.get(record.id) for each in willing):
        return "the workers are busy with other experiments"
    return ""
