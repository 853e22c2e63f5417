"""What trials take of the machine itself, and how much memory it has left."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

from hpod.devices.cores import cgroup_folders, read_setting

# A cgroup's limit and its use, in versions 2 and 1, and the prefix of its counts that include its children.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


@dataclass(frozen=True)
class TreeUse:
    """Of a process and its descendants."""

    cpu_seconds: float
    memory_bytes: int  # pages that they share are counted for each


@dataclass(frozen=True)
class HostUse:
    free_bytes: int
    trees: dict[int, TreeUse]  # by pid


def read_host(pids: Collection[int]) -> HostUse:
    """`pids` are descendants of this process. Those that have ended are left out."""
    own = {}
    children = collections.defaultdict(list)
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error), process.oneshot():
            own[process.pid] = TreeUse(sum(process.cpu_times()[:4]), process.memory_info().rss)
            children[process.ppid()].append(process.pid)

    def total(pid: int) -> TreeUse:
        parts = [own[pid], *map(total, children[pid])]
        return TreeUse(sum(each.cpu_seconds for each in parts), sum(each.memory_bytes for each in parts))

    return HostUse(free_memory_bytes(), {pid: total(pid) for pid in pids if pid in own})


def free_memory_bytes(root: Path = Path("/")) -> int:
    """The least that the machine and every cgroup above this process have left, as in a Slurm job."""
    return max(0, min([psutil.virtual_memory().available, *_left_in_cgroups(root)]))


def _left_in_cgroups(root: Path) -> Iterator[int]:
    for folder in cgroup_folders(root, "memory"):
        for limit_file, use_file, prefix in _MEMORY_FILES:
            with contextlib.suppress(ValueError):  # "max", or no such files
                left = int(read_setting(folder / limit_file)) - int(read_setting(folder / use_file))
                counts = dict(line.split() for line in read_setting(folder / "memory.stat").splitlines())
                cached = sum(int(counts.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive"))
                yield left + cached
