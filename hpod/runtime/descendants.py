"""Finding and ending every process that a trial started, even one in a session of its own."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import sys
from collections.abc import Collection

_SET_PARENT_DEATH_SIGNAL = 1
_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def adopt_orphans() -> None:
    """A descendant whose parent ends becomes this process's child, and so cannot slip away."""
    if _prctl:
        _prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def die_with(parent: int) -> None:
    if _prctl:
        _prctl(_SET_PARENT_DEATH_SIGNAL, int(signal.SIGKILL), 0, 0, 0)
    if os.getppid() != parent:
        os._exit(1)


def children() -> list[int]:
    try:
        with open(f"/proc/self/task/{os.getpid()}/children", "rb") as listing:
            return [int(each) for each in listing.read().split()]
    except OSError:
        import psutil

        return [each.pid for each in psutil.Process().children()]


def end_children(spare: Collection[int] = ()) -> None:
    """Only unreaped children are signalled, so no id can have passed to another process."""
    while doomed := [each for each in children() if each not in spare]:
        for pid in doomed:
            signal_tree(pid, signal.SIGKILL)
        for pid in doomed:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)


def signal_tree(child: int, number: int) -> None:
    """Signal a child, together with the process group that it leads, if any."""
    try:
        os.killpg(child, number)
    except (ProcessLookupError, PermissionError):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(child, number)
