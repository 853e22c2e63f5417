"""What a supervisor says of itself when it renews its lease."""

from __future__ import annotations

import os
import secrets
import socket
from collections import Counter
from collections.abc import Collection, Mapping

from hpod.devices.machine import Use
from hpod.model.fleet import DeviceStatus, Holder, SupervisorStatus, WorkerStatus
from hpod.store import needs
from hpod.worker.attempt import Attempt
from hpod.worker.context import Context
from hpod.worker.local_experiment import LocalExperiment
from hpod.worker.options import WorkerOptions
from hpod.worker.roster import Roster


def new_identity() -> str:
    """Never the same twice: a job that Slurm requeues keeps its id and may get its machine again."""
    return f"{socket.gethostname().partition('.')[0].replace(':', '-')[:40]}-{secrets.token_hex(4)}"


def describe(
    options: WorkerOptions,
    context: Context,
    roster: Roster,
    running: Collection[Attempt],
    use: Mapping[str, Use],
) -> SupervisorStatus:
    counts = Counter(each.experiment.id for each in running)
    layout = context.layout
    workers = {}
    refusals = dict(roster.too_new)
    for experiment in roster:
        if experiment.joined:
            groups = zip(
                experiment.joined.workers, layout.groups(experiment.revision.settings.resources), strict=False
            )
            workers[experiment.id] = tuple(
                WorkerStatus(name, tuple(map(str, group))) for name, group in groups
            )
        if reason := experiment.eligibility.unfit or (
            None if counts[experiment.id] else experiment.eligibility.refusal
        ):
            refusals[experiment.id] = reason
    devices = []
    for device in layout.devices:
        reading = use.get(device.label)
        used, load = (reading.memory_used_bytes, reading.utilisation_percent) if reading else (None, None)
        holders = (each for each in running if device in each.placement.devices)
        held = tuple(Holder(each.experiment.record.name, each.work.trial) for each in holders)
        limit, packing = context.packer.standing(device)
        devices.append(
            DeviceStatus(device.label, device.name, device.memory_bytes, used, load, held, limit, packing)
        )
    return SupervisorStatus(
        host=socket.gethostname(),
        pid=os.getpid(),
        pool=options.pool,
        only=options.experiment,
        workers=workers,
        refusals=refusals,
        devices=tuple(devices),
        running=dict(counts),
        transfers=(*context.transfers.statuses(), *context.spool.statuses()),
        building=tuple(each.id for each in roster if each.eligibility.building),
        failed_builds=tuple(each.id for each in roster if _has_failed_build(each)),
        preemption={each.id: why for each in roster if (why := each.eligibility.preemption)},
        abilities=tuple(sorted(needs.abilities())),
        slurm_job=os.environ.get("SLURM_JOB_ID"),
    )


def _has_failed_build(experiment: LocalExperiment) -> bool:
    failure = experiment.revision.build.failure
    return failure is not None and failure == experiment.eligibility.unfit
