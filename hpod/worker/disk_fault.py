"""A fault of the scratch disk. The supervisor waits for it to pass, and no trial pays."""

from __future__ import annotations

import errno
import shutil
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from hpod.model.units import format_size
from hpod.worker.scratch import remove

#: With this much room, a trial that finds a disk full has filled it, or means another disk.
_ROOMY_BYTES = 1 << 30
_SPARE_BYTES = 1 << 20
_PROBE_BYTES = 1 << 16
_REST_S = 2.0
_OF_THE_MACHINE = {
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EROFS,
    errno.EIO,
    errno.EMFILE,
    errno.ENFILE,
    errno.ESTALE,
}


@dataclass(frozen=True)
class DiskFault:
    reason: str
    folder: Path
    wanted_bytes: int | None  # None if more room would not help
    since: float = field(default_factory=time.monotonic)

    def has_passed(self, retry_s: float) -> bool:
        """After `retry_s` any room is worth a try, since `wanted_bytes` is a guess."""
        waited_s = time.monotonic() - self.since
        if waited_s > retry_s:
            return _free_bytes(self.folder) >= _SPARE_BYTES and _probe(self.folder) is None
        if self.wanted_bytes is None:
            return False
        return waited_s > _REST_S and _free_bytes(self.folder) >= self.wanted_bytes


def in_preparing(error: BaseException, folder: Path, size: int) -> DiskFault | None:
    """`error` came as hpod itself wrote `size` bytes for a trial."""
    if not isinstance(error, OSError) or error.errno not in _OF_THE_MACHINE:
        return None
    if error.errno == errno.ENOSPC and _free_bytes(folder) < size + _SPARE_BYTES:
        return _full(folder, size + _SPARE_BYTES)
    reason = f"{folder.parent} cannot be written to ({error.strerror}). Mend that or set HPOD_SCRATCH"
    return DiskFault(reason, folder, None)


def in_training(attempt: Path, said_full: bool) -> DiskFault | None:
    """An attempt has failed. Its folder is removed here, since that shows whose files filled the disk.

    The disk is looked at whatever the error said: `torch.save`, for one, does not name the cause.
    """
    folder = attempt.parent
    was_full = said_full or _free_bytes(folder) < _SPARE_BYTES
    remove(attempt)
    free = _free_bytes(folder)
    if was_full and free < _ROOMY_BYTES:
        return _full(folder, min(2 * free + _SPARE_BYTES, _ROOMY_BYTES))
    error = _probe(folder)
    return in_preparing(error, folder, 0) if error else None


def _probe(folder: Path) -> OSError | None:
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(bytes(_PROBE_BYTES))
    except OSError as error:
        return error
    return None


def _full(folder: Path, wanted_bytes: int) -> DiskFault:
    wanted = format_size(wanted_bytes)
    reason = f"the disk of {folder.parent} is full. Make room for {wanted} there, or set HPOD_SCRATCH"
    return DiskFault(reason, folder, wanted_bytes)


def _free_bytes(folder: Path) -> int:
    """A file system that does not say counts as roomy."""
    try:
        usage = shutil.disk_usage(folder)
    except OSError:
        return _ROOMY_BYTES
    return usage.free if usage.total else _ROOMY_BYTES
