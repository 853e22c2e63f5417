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
    quotas = [quota for folder in cgroup_folders(root, "cpu") if (quota := _quota(folder)) is not None]
    # Rounded down: threads beyond the quota get the whole cgroup throttled.
    return max(1, int(min([allowed, *quotas])))


def cgroup_folders(root: Path, controller: str) -> Iterator[Path]:
    """This process's cgroups of that controller, and their parents.

    A container may be shown the host's path while its own cgroup is mounted at the top, so some of
    these need not exist.
    """
    top = root / "sys/fs/cgroup"
    for line in read_setting(root / "proc/self/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers:
            mounts = [top]
        elif controller in controllers.split(","):
            mounts = [top / controllers, top / controller]
        else:
            continue
        own = PurePosixPath(path.lstrip("/"))
        yield from (mount / cgroup for mount in mounts for cgroup in (own, *own.parents))


def _quota(folder: Path) -> float | None:
    fields = read_setting(folder / "cpu.max").split() or [
        read_setting(folder / "cpu.cfs_quota_us"),
        read_setting(folder / "cpu.cfs_period_us"),
    ]
    try:
        quota, period = map(int, fields)
    except ValueError:  # "max", or no such files
        return None
    return quota / period if quota > 0 and period > 0 else None


def read_setting(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
