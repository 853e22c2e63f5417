"""The files that a trial has written in its working directory."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from hpod.model import archive
from hpod.model.units import format_size
from hpod.runtime.checkpoint import listing
from hpod.runtime.job import Job

_MOST_FILES = 10_000
_NAMES_SHOWN = 5
_CACHES = ("__pycache__", "cache", "wandb")
_DATA = ("data", "dataset", "datasets")


def written(code: str, work: str, prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    """What is new or changed, by its name from `work`, without hidden files and caches."""
    try:
        entries = sorted(os.scandir(os.path.join(work, prefix)), key=lambda each: each.name)
    except OSError:
        return
    for entry in entries:
        name = prefix + entry.name
        original = os.path.join(code, name)
        if entry.name.startswith(".") or entry.name in _CACHES:
            continue
        if entry.is_symlink():
            if archive.inner_target(Path(entry.path), Path(work)):
                yield name, entry
        elif entry.is_dir():
            yield from written(code, work, f"{name}/")
        elif entry.is_file() and not _is_copy(entry, original):
            yield name, entry


def _is_copy(entry: os.DirEntry[str], original: str) -> bool:
    """The snapshot's files are copied with their times."""
    try:
        before = os.stat(original)
        now = entry.stat()
    except OSError:
        return False
    return (before.st_size, before.st_mtime_ns) == (now.st_size, now.st_mtime_ns)


def gather(job: Job, target: Path) -> list[str]:
    """Move what is to be kept into `target`. Returns warnings that name the rest."""
    if not job.outputs_bytes:
        return []
    sizes = {name: entry.stat(follow_symlinks=False) for name, entry in written(job.code, job.work)}
    downloads = [name for name in sizes if name.partition("/")[0] in _DATA and "/" in name]
    # Models go before logs and figures, and of those the newest.
    ranked = sorted(
        sizes.keys() - downloads, key=lambda name: (listing.is_record(name), -sizes[name].st_mtime)
    )
    room = job.outputs_bytes
    dropped = ranked[_MOST_FILES:]
    for name in ranked[:_MOST_FILES]:
        if sizes[name].st_size <= room and _move(Path(job.work), name, target):
            room -= sizes[name].st_size
        else:
            dropped.append(name)
    warnings = []
    if dropped:
        warnings.append(
            f"Of the files that a trial writes in its working directory, {format_size(job.outputs_bytes)} "
            f"and {_MOST_FILES} files are kept. Dropped: {_families(dropped)}. Raise checkpoint.outputs, or "
            "write them to the trial's own folder, trial.dir."
        )
    if downloads:
        folder = downloads[0].partition("/")[0]
        warnings.append(
            f"What a trial writes in {folder}/ is taken for downloaded data, and dropped. To share one copy "
            "among the trials, make that folder beside the code and list it under `link`."
        )
    return warnings


def _move(work: Path, name: str, target: Path) -> bool:
    source = work / name
    with contextlib.suppress(OSError):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        if source.is_symlink() and (inside := archive.inner_target(source, work)):
            (target / name).unlink(missing_ok=True)
            (target / name).symlink_to(inside)
        else:
            source.replace(target / name)
        return True
    return False


def _families(names: list[str]) -> str:
    """The same words in every trial, so that the warning comes once."""
    families = sorted({listing.family(name) for name in names})
    return ", ".join(families[:_NAMES_SHOWN]) + (" and more" if families[_NAMES_SHOWN:] else "")
