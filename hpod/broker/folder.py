"""The home folder as a place to work in: locks, log files, and what its file system can be trusted with."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from hpod.model.errors import HpodError
from hpod.store.home import Home

LOG_BYTES = 8 << 20
_FREE_BYTES = 64 << 20
_NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "fuse.sshfs", "panfs")


@contextlib.contextmanager
def locked(file: Path) -> Iterator[None]:
    """The system frees the lock when its holder dies."""
    file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with file.open("ab") as handle:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def explained(home: Home) -> Iterator[None]:
    """Turns a failure to use the folder into advice."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise disk_full(home.path) from None
        raise HpodError(
            f"The broker cannot work in {home.path}: {error}. Set HPOD_HOME to a folder of your own on a "
            "local disk."
        ) from None


def is_full(path: Path) -> bool:
    return path.exists() and shutil.disk_usage(path).free < _FREE_BYTES


def disk_full(path: Path) -> HpodError:
    return HpodError(
        f"The disk that holds {path} is full. Free some space, or move the folder to a larger disk and set "
        "HPOD_HOME to it."
    )


def working_directory(home: Home) -> Path:
    """For long-lived children: `python -m` imports from there, so it must not be anybody's project."""
    home.path.mkdir(parents=True, exist_ok=True, mode=0o700)
    (home.path / "run").mkdir(exist_ok=True)
    return home.path / "run"


def child_environment(home: Home) -> dict[str, str]:
    environ = {name: value for name, value in os.environ.items() if name != "HPOD_BROKER"}
    # Children run in another directory.
    if paths := environ.get("PYTHONPATH"):
        environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))
    if os.sep in environ.get("HPOD_MONGOD", ""):
        environ["HPOD_MONGOD"] = os.path.abspath(os.path.expanduser(environ["HPOD_MONGOD"]))
    return environ | {"HPOD_HOME": str(home.path)}


def open_log(file: Path) -> BinaryIO:
    """Children write straight to the file: a pipe would break when their parent is killed."""
    return open(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab")


def trim_log(file: Path) -> None:
    """Move the end of a large log to FILE.1. The file is emptied in place, since its writers keep it open."""
    with contextlib.suppress(OSError):
        if file.stat().st_size > LOG_BYTES:
            with file.open("r+b") as log, open_log(file.with_name(file.name + ".1")) as older:
                older.truncate(0)
                log.seek(-LOG_BYTES, os.SEEK_END)
                with contextlib.suppress(OSError):
                    shutil.copyfileobj(log, older)
                log.truncate(0)


def read_log(file: Path, start: int = 0) -> str:
    """The last part of what was written from offset `start` on."""
    try:
        with file.open("rb") as log:
            size = log.seek(0, os.SEEK_END)
            log.seek(max(start if start <= size else 0, size - (256 << 10)))
            return log.read().decode(errors="replace")
    except OSError:
        return ""


def network_file_system(path: Path, mounts: Path = Path("/proc/self/mounts")) -> str | None:
    """The kind of file system that holds `path`, if other machines may write to it too."""
    path = path.resolve()
    deepest = -1
    kind = ""
    with contextlib.suppress(OSError):
        for line in mounts.read_text(errors="replace").splitlines():
            _, point, its_kind = line.split(" ")[:3]
            point = point.replace("\\040", " ")
            if path.is_relative_to(point) and len(point) >= deepest:
                deepest = len(point)
                kind = its_kind
    return kind if kind.startswith(_NETWORK_FILE_SYSTEMS) else None
