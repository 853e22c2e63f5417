"""Whether training code has read the checkpoint that was restored for it. If not, it has started over."""

from __future__ import annotations

import contextlib
import ctypes
import os
import struct
import sys
import time

from hpod.runtime.checkpoint import listing
from hpod.runtime.checkpoint.state import holds_objects, restored_listing
from hpod.runtime.job import Folders

_READ = 0x1
_MODIFIED = 0x2
_CLOSED_UNWRITTEN = 0x10
_OPENED = 0x20
_OVERFLOW = 0x4000
_TRUNCATING_S = 0.5  # a file that is opened for writing is modified only a moment later
_EVENT = struct.Struct("iIII")


def watch(folders: Folders) -> int | None:
    """An inotify descriptor. None if there is nothing to read, or no way to tell."""
    restored = restored_listing(folders)
    if not restored or holds_objects(folders) or sys.platform != "linux":
        return None
    library = ctypes.CDLL(None)
    descriptor: int = library.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
    if descriptor < 0:
        return None
    for name in [each for each in restored if not listing.is_record(each)] or restored:
        path = folders.checkpoint / name
        events = _READ | _MODIFIED | _CLOSED_UNWRITTEN | _OPENED
        if path.is_file() and library.inotify_add_watch(descriptor, os.fsencode(path), events) < 0:
            os.close(descriptor)
            return None
    return descriptor


def was_read(descriptor: int) -> bool:
    """Closes the descriptor."""
    try:
        events = _drain(descriptor)
        if (verdict := _verdict(events)) is None:
            time.sleep(_TRUNCATING_S)
            verdict = _verdict(events + _drain(descriptor))
    finally:
        os.close(descriptor)
    return verdict is not False  # a file that is mapped into memory is opened and never read


def _drain(descriptor: int) -> bytes:
    events = b""
    with contextlib.suppress(BlockingIOError):
        while True:
            events += os.read(descriptor, 1 << 16)
    return events


def _verdict(events: bytes) -> bool | None:
    """None if a file has been opened, and nothing more."""
    opened: set[int] = set()
    overwritten: set[int] = set()
    for file, event, _, _ in _EVENT.iter_unpack(events):
        if event & (_READ | _CLOSED_UNWRITTEN | _OVERFLOW) and file not in overwritten:
            return True
        if event & _MODIFIED:
            overwritten.add(file)
        elif event & _OPENED:
            opened.add(file)
    return None if opened - overwritten else False
