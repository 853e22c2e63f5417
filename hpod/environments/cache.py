"""Folders that are filled once, and then shared by every worker of this user."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import platform
import secrets
import shutil
import socket
from collections.abc import Callable
from pathlib import Path

import platformdirs

from hpod.model.archive import OUTPUT_MARK
from hpod.model.errors import HpodError


def root() -> Path:
    chosen = os.environ.get("HPOD_ENVIRONMENTS") or Path(platformdirs.user_cache_dir("hpod"), "environments")
    return Path(chosen).expanduser().absolute()


def key(*content: object) -> str:
    """Machines of different kinds may share a home folder."""
    machine = (platform.system(), platform.machine(), platform.libc_ver())
    return hashlib.sha256(ascii((machine, content)).encode()).hexdigest()[:16]


def once(link: Path, fill: Callable[[Path], None]) -> Path:
    """The folder that `link` leads to. The link is made last, so nobody finds half of it.

    The lock only saves work. Where it does not hold between machines, each fills a folder and one wins.
    """
    if link.exists():
        return link.resolve()
    try:
        link.parent.mkdir(parents=True, exist_ok=True)
        (root() / OUTPUT_MARK).touch()
        with open(f"{link}.lock", "w") as lock:
            _lock_and_tidy(lock.fileno(), link)
            if not link.exists():
                _fill(link, fill)
    except OSError as error:
        raise HpodError(f"{root()} cannot hold it ({error}). Mend that, or set HPOD_ENVIRONMENTS") from None
    return link.resolve()


def _own_prefix(link: Path) -> str:
    return f"{link.name}-{key(socket.gethostname())[:6]}"


def _lock_and_tidy(descriptor: int, link: Path) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    except OSError:  # some network file systems have no locks
        return
    for folder in link.parent.glob(f"{_own_prefix(link)}*"):  # of builds that were killed on this machine
        if folder.resolve() != link.resolve():
            shutil.rmtree(folder, ignore_errors=True)


def _fill(link: Path, fill: Callable[[Path], None]) -> None:
    folder = link.with_name(_own_prefix(link) + secrets.token_hex(3))
    folder.mkdir()
    try:
        fill(folder)
        if not link.exists():
            link.unlink(missing_ok=True)  # its folder was deleted
        with contextlib.suppress(FileExistsError):
            link.symlink_to(folder.name)
    except HpodError as error:  # the same failure must read the same each time
        raise HpodError(str(error).replace(folder.name, link.name)) from None
    finally:
        if link.resolve() != folder.resolve():
            shutil.rmtree(folder, ignore_errors=True)
