"""Small disks that really fill up. They need no root, and vanish with the run's mount namespace."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

_INSIDE = "CHAOS_HAS_MOUNTS"
_UNSHARE = ("unshare", "--user", "--map-root-user", "--mount")
_FILES = 20_000
_MOUNT = ("mount", "-t", "tmpfs", "-o", f"size=64m,nr_inodes={_FILES}", "chaos")


def enter_namespace() -> bool:
    """Run this program again in a namespace where it may mount. False if the system allows none."""
    if os.environ.pop(_INSIDE, None):
        return True
    if shutil.which("unshare") is None:
        return False
    with tempfile.TemporaryDirectory() as folder:
        if subprocess.run([*_UNSHARE, *_MOUNT, folder], capture_output=True).returncode:
            return False
    os.execvpe("unshare", [*_UNSHARE, sys.executable, *sys.orig_argv[1:]], os.environ | {_INSIDE: "1"})


class Disk:
    def __init__(self, path: Path, can_fill: bool) -> None:
        self.path = path
        self._can_fill = can_fill
        self._ballast = path / "ballast"
        path.mkdir()
        if can_fill:
            subprocess.run([*_MOUNT, path], check=True)
            self._ballast.touch()

    def fill(self, room_bytes: int) -> None:
        """Called again, it takes what has been freed since."""
        if (excess := shutil.disk_usage(self.path).free - room_bytes) > 0:
            with contextlib.suppress(OSError), self._ballast.open("r+b") as ballast:
                os.posix_fallocate(ballast.fileno(), self._ballast.stat().st_size, excess)

    def refuse_new_files(self) -> None:
        """A full tmpfs still makes folders and empty files, which a real disk does not."""
        usage = os.statvfs(self.path)
        self._limit_files(usage.f_files - usage.f_ffree)

    def free(self) -> None:
        os.truncate(self._ballast, 0)
        self._limit_files(_FILES)

    def remove(self) -> None:
        if self._can_fill:
            subprocess.run(["umount", "--lazy", self.path], check=True)
        shutil.rmtree(self.path, ignore_errors=True)

    def _limit_files(self, most: int) -> None:
        # Refused if a file has been made meanwhile, and then only the bytes run out.
        subprocess.run(["mount", "-o", f"remount,nr_inodes={most}", self.path], capture_output=True)
