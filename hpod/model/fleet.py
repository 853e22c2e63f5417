"""What supervisors, drivers and launchers say of themselves when they renew their leases."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class WorkerStatus:
    id: str
    devices: tuple[str, ...]


@dataclass(frozen=True)
class Holder:
    experiment: str  # its name
    trial: int


@dataclass(frozen=True)
class DeviceStatus:
    label: str
    name: str = ""
    memory_bytes: int | None = None
    memory_used_bytes: int | None = None
    utilisation_percent: float | None = None
    holders: tuple[Holder, ...] = ()
    trial_limit: int | None = None  # where `--device-sharing` finds the number: how many it takes now
    packing: str | None = None  # and what has been found, in words


@dataclass(frozen=True)
class TransferStatus:
    experiment: str  # its id
    trial: int | None
    content: str  # code, checkpoint, files, outputs, log or results
    direction: str  # up or down
    moved_bytes: int
    total_bytes: int


@dataclass(frozen=True)
class SupervisorStatus:
    host: str
    pid: int
    pool: str
    only: str | None = None  # the one experiment that it serves, by name
    workers: dict[str, tuple[WorkerStatus, ...]] = field(default_factory=dict)  # by experiment id
    refusals: dict[str, str] = field(default_factory=dict)  # why it takes no trial, by experiment id
    devices: tuple[DeviceStatus, ...] = ()
    running: dict[str, int] = field(default_factory=dict)  # by experiment id
    transfers: tuple[TransferStatus, ...] = ()
    abilities: tuple[str, ...] = ()  # the needs that it meets; the first release's workers name none
    building: tuple[str, ...] = ()  # the experiments whose environments it is preparing
    failed_builds: tuple[str, ...] = ()  # those that it refuses because it could not
    preemption: dict[str, str] = field(default_factory=dict)  # who makes room for whom, by experiment id
    slurm_job: str | None = None


@dataclass(frozen=True)
class DriverStatus:
    host: str
    pid: int
    note: str = ""
    live: bool = True
    demand: int = 0  # how many trials could run at once. It stands here because a worker may read it


@dataclass(frozen=True)
class LauncherStatus:
    """A process that starts workers as they are needed."""

    pool: str
    only: str | None  # the one experiment that it serves, by name
    note: str  # why no worker is there yet
