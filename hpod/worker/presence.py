"""What a supervisor says of itself when it renews its lease."""

from __future__ import annotations

import os
import secrets
import socket
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from hpod.devices.layout import Layout
from hpod.devices.machine import Use
from hpod.model.fleet import DeviceStatus, Holder, SupervisorStatus, WorkerStatus
from hpod.worker.attempt import Attempt
from hpod.worker.options import WorkerOptions
from hpod.worker.served import Served


def new_identity() -> str:
    """Never the same twice: a job that Slurm requeues keeps its id and may get its machine again."""
    return f"{socket.gethostname().partition('.')[0].replace(':', '-')[:40]}-{secrets.token_hex(4)}"


def describe(
    options: WorkerOptions,
    layout: Layout,
    roster: Iterable[Served],
    running: Collection[Attempt],
    use: Mapping[str, Use],
) -> SupervisorStatus:
    counts = Counter(each.served.id for each in running)
    workers, refusals = {}, {}
    for served in roster:
        if served.join is not None:
            groups = zip(served.workers, layout.groups(served.version.settings.resources), strict=False)
            workers[served.id] = tuple(WorkerStatus(name, tuple(map(str, group))) for name, group in groups)
        if reason := served.unfit or (None if counts[served.id] else served.refusal):
            refusals[served.id] = reason
    devices = []
    for device in layout.devices:
        reading = use.get(device.label)
        used, load = (reading.memory_used_bytes, reading.utilisation_percent) if reading else (None, None)
        holders = (each for each in running if device in each.placement.devices)
        held = tuple(Holder(each.served.record.name, each.work.trial) for each in holders)
        devices.append(DeviceStatus(device.label, device.name, device.memory_bytes, used, load, held))
    host, pid = socket.gethostname(), os.getpid()
    return SupervisorStatus(
        host, pid, options.pool, options.experiment, workers, refusals, tuple(devices), dict(counts)
    )
