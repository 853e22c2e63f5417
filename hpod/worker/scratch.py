"""A supervisor's folder on the local disk. Nothing in it is needed after the supervisor has ended."""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import os
import shutil
import socket
import tempfile
from collections.abc import Mapping
from pathlib import Path

from hpod.model.archive import OUTPUT_MARK
from hpod.model.errors import HpodError


class Scratch:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._parent = Path(environ.get("HPOD_SCRATCH") or tempfile.gettempdir()).expanduser().absolute()
        # Locks are not to be trusted between machines, so each looks only at folders with its own name.
        self._prefix = f"hpod-worker-{socket.gethostname()}."
        self._numbers = itertools.count()
        try:
            self._parent.mkdir(parents=True, exist_ok=True)
            self.root = Path(tempfile.mkdtemp(prefix=self._prefix, dir=self._parent))
            self._lock = (self.root / OUTPUT_MARK).open("w")
        except OSError as error:
            raise HpodError(f"No folder can be made in {self._parent}: {error}. Set HPOD_SCRATCH.") from None
        with contextlib.suppress(OSError):  # some network file systems have no locks
            fcntl.flock(self._lock, fcntl.LOCK_EX)

    def sign(self, identity: str) -> None:
        with contextlib.suppress(OSError):
            self._lock.write(identity + "\n")
            self._lock.flush()

    def new_path(self, kind: str) -> Path:
        return self.root / f"{kind}-{next(self._numbers)}"

    def abandoned(self) -> dict[Path, list[str]]:
        """The folders of this user's supervisors that were killed here, with the identities they had."""
        found = {}
        for folder in self._parent.iterdir():
            with contextlib.suppress(OSError):
                if folder.name.startswith(self._prefix) and folder.lstat().st_uid == os.getuid():
                    with (folder / OUTPUT_MARK).open() as lock:
                        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                        # It is signed only once it is locked.
                        if folder != self.root and (identities := lock.read().split()):
                            found[folder] = identities
        return found

    def __enter__(self) -> Scratch:
        return self

    def __exit__(self, *_: object) -> None:
        remove(self.root)
        with contextlib.suppress(OSError):
            self._lock.close()


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.lexists(folder):  # a trial may have made a folder read-only
        for parent, names, _ in os.walk(folder):
            for path in (os.path.join(parent, each) for each in names):
                if not os.path.islink(path):
                    with contextlib.suppress(OSError):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)
