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

from hpod.devices.environment import visibility
from hpod.devices.machine import Machine
from hpod.devices.placement import Placement
from hpod.model.messages import Work
from hpod.model.names import build_config
from hpod.runtime import workspace
from hpod.runtime.checkpoint import state
from hpod.runtime.job import Folders, Job, working_directory
from hpod.worker.contact import Contact
from hpod.worker.scratch import Scratch
from hpod.worker.served import LocalRevision

_ports_in_use: set[int] = set()


@dataclass(frozen=True)
class Place:
    machine: Machine
    placement: Placement
    folders: Folders
    code: Path
    resident: Path | None


def unpack_code(contact: Contact, scratch: Scratch, version: LocalRevision) -> asyncio.Future[Path]:
    async def unpack() -> Path:
        folder = scratch.new_path("code")
        await contact.transfer(contact.store.code.extract, version.code.blob, folder)
        await contact.transfer(version.furnish, folder)
        return folder

    if version.folder is None or (version.folder.done() and version.folder.exception()):
        version.folder = asyncio.ensure_future(unpack())
    return version.folder


async def prepare(
    contact: Contact, scratch: Scratch, version: LocalRevision, work: Work, folders: Folders
) -> Path:
    """Fill the attempt's folder. Returns that of the code."""
    code = await unpack_code(contact, scratch, version)
    if work.checkpoint or work.files:
        folders.root.mkdir()
    if work.checkpoint:
        await contact.transfer(contact.store.blobs.extract, work.checkpoint, folders.checkpoint)
        state.set_apart(folders)
    if work.files:
        await contact.transfer(contact.store.blobs.extract, work.files, folders.files)
    if version.settings.resources.distributed:
        directory = working_directory(folders.root, version.nesting)
        await contact.transfer(workspace.lay_out, str(code), version.links, directory)
    return code


@contextlib.contextmanager
def for_ranks(version: LocalRevision, work: Work, place: Place, ranks: int) -> Iterator[list[Job]]:
    settings, devices = version.settings, place.placement.devices
    job = Job(
        scoring=settings.scoring,
        folder=str(place.folders.root),
        code=str(place.code),
        links=version.links,
        left_out=version.code.left_out,
        origin=version.code.folder,
        nesting=version.nesting,
        import_paths=version.code.import_paths,
        run=settings.run,
        command=settings.command and version.variables.words(settings.command),
        resume=version.variables.words(settings.resume),
        booleans=settings.booleans,
        patterns=settings.metrics,
        config=build_config(version.constants, work.params),
        number=work.trial,
        attempt=work.attempt,
        seed=work.seed,
        max_steps=settings.max_steps,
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
        env=visibility(place.machine, devices),
        sets_path="PATH" in settings.env,
        preload=version.code.preload,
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
