"""A record of the files that hpod wrote for the user, so that they never count as a change to the code."""

from __future__ import annotations

import contextlib
import os
import stat
from pathlib import Path

from hpod.model.errors import HpodError
from hpod.store.home import Home

_RECORD = "written.json"
_MOST = 2000


def _stamp(status: os.stat_result) -> list[int]:
    return [status.st_size, status.st_mtime_ns]


class OwnFiles:
    """Losing the record is harmless, so no failure to read or write it is reported."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._stamps: dict[str, list[int] | None] = {}
        with contextlib.suppress(HpodError):
            self._stamps = home.read(_RECORD) or {}
        self._streams = set()
        for descriptor in (1, 2):
            with contextlib.suppress(OSError):
                if stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
                    self._streams.add((status.st_dev, status.st_ino))

    def add(self, path: Path, growing: bool = False) -> None:
        """Unless it is `growing`, the file becomes the user's own again when they change it."""
        with contextlib.suppress(OSError):
            name = str(path.resolve())
            self._stamps.pop(name, None)
            self._stamps[name] = None if growing else _stamp(path.stat())
            self._home.write(_RECORD, dict(list(self._stamps.items())[-_MOST:]))

    def holds(self, path: Path, status: os.stat_result) -> bool:
        """This process's own stdout or stderr counts, now and in later runs."""
        if (status.st_dev, status.st_ino) in self._streams:
            self.add(path, growing=True)
            return True
        return self._stamps.get(str(path), []) in (None, _stamp(status))
