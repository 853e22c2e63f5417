"""Relative paths, for a script that was started in another folder than that of its code."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Any

_WRITING = os.O_WRONLY | os.O_RDWR


class _Fallback:
    """Links what a trial is about to read and lacks. What it writes stays in its working directory."""

    def __init__(self, original: str, work: str) -> None:
        self._original = original
        self._work = work

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("os.listdir", "os.scandir") or (event == "open" and not arguments[2] & _WRITING):
            with contextlib.suppress(OSError, TypeError, ValueError):
                self.provide(os.fsdecode(arguments[0]))

    def provide(self, path: str) -> None:
        original = os.path.join(self._original, path)
        if os.path.isabs(path) or os.path.lexists(path) or not os.path.exists(original):
            return
        if ".." not in path.split(os.sep) and os.getcwd() == self._work:
            own = os.path.normpath(path)
            os.makedirs(os.path.dirname(own) or ".", exist_ok=True)
            os.symlink(os.path.normpath(original), own)


def enter(directory: str, watch: bool) -> None:
    """From the working directory. `watch` lasts as long as the process does."""
    if not os.path.isabs(directory):
        os.makedirs(directory, exist_ok=True)
        os.chdir(directory)
        os.environ["PWD"] = os.getcwd()
    elif os.path.isdir(directory):
        fallback = _Fallback(directory, os.getcwd())
        fallback.provide("data")  # also for libraries that open files without Python
        if watch:
            sys.addaudithook(fallback)
