"""How many cores this process may really use."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def usable_cores(root: Path = Path("/")) -> int:
    """The least of the affinity mask and every cgroup quota above this process, and at least 1.

    `root` is where `proc` and `sys` are found.
    """
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [quota for folder in _cgroup_folders(root) if (quota := _quota(folder)) is not None]
    # Rounded down: threads beyond the quota get the whole cgroup throttled.
    return max(1, int(min([allowed, *quotas])))


def _cgroup_folders(root: Path) -> Iterator[Path]:
    """This process's CPU cgroups and their parents.

    A container may be shown the host's path while its own cgroup is mounted at the top, so some of
    these need not exist.
    """
    top = root / "sys/fs/cgroup"
    for line in _read(root / "proc/self/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers:
            mounts = [top]
        elif "cpu" in controllers.split(","):
            mounts = [top / controllers, top / "cpu"]
        else:
            continue
        own = PurePosixPath(path.lstrip("/"))
        yield from (mount / cgroup for mount in mounts for cgroup in (own, *own.parents))


def _quota(folder: Path) -> float | None:
    fields = _read(folder / "cpu.max").split() or [
        _read(folder / "cpu.cfs_quota_us"),
        _read(folder / "cpu.cfs_period_us"),
    ]
    try:
        quota, period = map(int, fields)
    except ValueError:  # "max", or no such files
        return None
    return quota / period if quota > 0 and period > 0 else None


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
