"""Tells a machine that was renamed from another machine that shares its home folder."""

from __future__ import annotations

import os
import sys
from pathlib import Path

# Only one machine can have these mounted. A kind that is not listed may be shared.
_LOCAL_FILE_SYSTEMS = frozenset(
    {"apfs", "bcachefs", "btrfs", "ecryptfs", "ext2", "ext3", "ext4", "f2fs", "hfs", "tmpfs", "xfs", "zfs"}
)


def vantage(folder: Path) -> str | None:
    """Equal for those who see this folder from one machine, whatever that is called. None: no telling.

    /etc/machine-id would not do, since the nodes of a cluster often boot from one image.
    """
    try:
        place = f"folder {folder.stat().st_ino}" if _file_system(folder) in _LOCAL_FILE_SYSTEMS else None
        if sys.platform != "linux":
            return place
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        # Containers share a disk and a kernel, but see neither each other's ports nor each other's processes.
        container = [os.readlink(f"/proc/self/ns/{kind}") for kind in ("net", "pid")]
        return " ".join([place or f"boot {boot}", *container])
    except OSError:
        return None


def _file_system(folder: Path) -> str:
    import psutil

    path = folder.resolve()
    above = [each for each in psutil.disk_partitions(all=True) if path.is_relative_to(each.mountpoint)]
    # Of several mounts on one point, the last covers the others.
    return max(reversed(above), key=lambda each: len(each.mountpoint)).fstype if above else ""
