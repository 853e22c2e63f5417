"""What an attempt's processes are given: their folders and their jobs."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import socket
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from hpod.devices.environment import sharing_environment, visibility
from hpod.devices.machine import Machine
from hpod.devices.placement import Placement
from hpod.model.messages import Blob, Work
from hpod.model.names import build_config
from hpod.runtime import workspace
from hpod.runtime.checkpoint import state
from hpod.runtime.job import Folders, Job, working_directory
from hpod.worker.cancel_scope import CancelScope
from hpod.worker.context import Context
from hpod.worker.local_revision import LocalRevision
from hpod.worker.scratch import remove
from hpod.worker.transfers import Payload

_ports_in_use: set[int] = set()


@dataclass(frozen=True)
class Place:
    machine: Machine
    placement: Placement
    folders: Folders
    code: Path
    resident: Path | None


def unpack_code(context: Context, experiment: str, revision: LocalRevision) -> asyncio.Future[Path]:
    async def unpack() -> Path:
        folder = context.scratch.new_path("code")
        payload = Payload(experiment, None, "code")
        try:
            await context.transfers.download(payload, context.contact.store.code, revision.code.blob, folder)
            await context.contact.call(revision.furnish, folder)
        except OSError:
            remove(folder)
            raise
        return folder

    if revision.folder is None or (revision.folder.done() and revision.folder.exception()):
        revision.folder = asyncio.ensure_future(unpack())
    return revision.folder


async def prepare(
    context: Context,
    experiment: str,
    revision: LocalRevision,
    work: Work,
    folders: Folders,
    scope: CancelScope,
) -> Path:
    """Fill the attempt's folder. Returns that of the code."""

    async def restore(content: str, blob: Blob, folder: Path) -> None:
        payload = Payload(experiment, work.trial, content)
        await scope.wait(context.transfers.download(payload, context.contact.store.blobs, blob, folder))

    unpacked = unpack_code(context, experiment, revision)
    # Other attempts wait for the same code.
    code = unpacked.result() if unpacked.done() else await scope.wait(asyncio.shield(unpacked))
    if work.checkpoint or work.files:
        folders.root.mkdir()
    if work.checkpoint:
        await restore("checkpoint", work.checkpoint, folders.checkpoint)
        state.set_apart(folders)
    if work.files:
        await restore("files", work.files, folders.files)
    if work.outputs:
        await restore("outputs", work.outputs, folders.outputs)
    if revision.settings.resources.distributed:
        directory = working_directory(folders.root, revision.nesting)
        await context.contact.call(workspace.lay_out, str(code), revision.links, directory)
    return code


def prepared_bytes(revision: LocalRevision, work: Work) -> int:
    """What `prepare` writes, with the trial's copy of the code."""
    restored = sum(each.size for each in (work.checkpoint, work.files, work.outputs) if each)
    return 2 * revision.code.blob.size + restored


@contextlib.contextmanager
def for_ranks(revision: LocalRevision, work: Work, place: Place, ranks: int) -> Iterator[list[Job]]:
    settings = revision.settings
    devices = place.placement.devices
    point = work.trial // settings.repeats if work.point is None else work.point
    env = visibility(place.machine, devices)
    if place.placement.may_share:
        env |= sharing_environment(revision.variables.environment())
    job = Job(
        scoring=settings.scoring,
        folder=str(place.folders.root),
        code=str(place.code),
        links=revision.links,
        left_out=revision.code.left_out,
        origin=revision.code.folder,
        nesting=revision.nesting,
        import_paths=revision.code.import_paths,
        run=settings.run,
        command=settings.command and revision.variables.words(settings.command),
        resume=revision.variables.words(settings.resume),
        booleans=settings.booleans,
        patterns=settings.metrics,
        listen=settings.listen,
        names_scheduler=settings.scheduler.name.lower() not in ("auto", "none"),
        config=build_config(revision.constants, work.params),
        declared=settings.space.names,
        answers=work.answers,
        offers=work.offers,
        configuration=f"{revision.seed}:{point}",
        compares_seeds=settings.repeats > 1 or settings.confirm is not None,
        number=work.trial,
        attempt=work.attempt,
        seed=work.seed,
        max_steps=settings.max_steps_of(work.params),
        step_budget=settings.step_budget,
        stop=settings.stop.text if settings.stop else None,
        every_s=settings.checkpoint.every_s,
        keeps_best=settings.checkpoint.keep > 0,
        outputs_bytes=settings.checkpoint.outputs_bytes if settings.checkpoint.keep else 0,
        progress=work.progress,
        inherited=work.inherited,
        rungs=work.rungs,
        heard=work.heard,
        devices=tuple(map(str, devices)),
        has_gpu=bool(devices) and place.machine.backend != "none",
        has_mps=place.machine.has_mps and settings.resources.gpus != 0 and not settings.resources.distributed,
        env=env,
        sets_path="PATH" in settings.env,
        preload=revision.code.preload,
        resident=str(place.resident) if place.resident else None,
    )
    if not settings.resources.distributed:
        yield [job]
        return
    port = _free_port()
    _ports_in_use.add(port)
    try:
        yield [
            dataclasses.replace(job, rank=rank, ranks=ranks, env=job.env | _torchrun(rank, ranks, port))
            for rank in range(ranks)
        ]
    finally:
        _ports_in_use.discard(port)


def _torchrun(rank: int, ranks: int, port: int) -> dict[str, str]:
    numbers = {
        "RANK": rank,
        "LOCAL_RANK": rank,
        "WORLD_SIZE": ranks,
        "LOCAL_WORLD_SIZE": ranks,
        "GROUP_RANK": 0,
    }
    # All ranks are on this machine, whose own name may not resolve.
    loopback = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    return {name: str(value) for name, value in (numbers | {"MASTER_PORT": port}).items()} | loopback


def _free_port() -> int:
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            if (port := int(probe.getsockname()[1])) not in _ports_in_use:
                return port
