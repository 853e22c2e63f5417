"""An attempt's working directory: a copy of the snapshot, with links to what was left out of it."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Mapping

from hpod.runtime.job import Job


def lay_out(code: str, links: Mapping[str, str], work: str) -> None:
    os.makedirs(work)
    _copy(code, work)
    for name, original in links.items():
        path = os.path.join(work, name)
        if not os.path.lexists(path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.symlink(original, path)


def enter(job: Job) -> None:
    os.environ.update(job.env)
    os.chdir(job.work)
    os.environ["PWD"] = job.work


class Reused:
    """A reused process's working directory, which is laid out again only if a trial has changed it."""

    def __init__(self) -> None:
        self._marks: dict[str, tuple[int, int]] = {}

    def lay_out(self, code: str, links: Mapping[str, str], work: str) -> None:
        with contextlib.suppress(OSError):
            if self._marks and all(_mark(path) == mark for path, mark in self._marks.items()):
                return
        if os.path.lexists(work):
            # Moved first, since a trial may have left something in it that cannot be removed.
            old = tempfile.mkdtemp(dir=os.path.dirname(work))
            os.rename(work, os.path.join(old, "work"))
            shutil.rmtree(old, ignore_errors=True)
        lay_out(code, links, work)
        # File times are coarse, so only a time in the past is sure to differ from that of the next write.
        past = (time.time() - 10,) * 2
        self._marks = {}
        for folder, _, files in os.walk(work):
            for path in (folder, *(os.path.join(folder, each) for each in files)):
                os.utime(path, past, follow_symlinks=False)
                self._marks[path] = _mark(path)


def _mark(path: str) -> tuple[int, int]:
    status = os.lstat(path)
    return status.st_mtime_ns, status.st_mode


def _copy(source: str, target: str) -> None:
    with os.scandir(source) as entries:
        for entry in entries:
            path = os.path.join(target, entry.name)
            if entry.is_dir():
                os.mkdir(path)
                _copy(entry.path, path)
            else:
                shutil.copyfile(entry.path, path)
                if entry.stat().st_mode & 0o100:
                    os.chmod(path, 0o755)


def hint(text: str, job: Job) -> str:
    """Advice to add to an error that mentions a file which the snapshot left out."""
    missing = re.search("No such file|not exist|not found|NotFound|No module|[Cc]annot (find|open)", text)
    text = text.replace(job.work + os.sep, "")
    for path in sorted(job.left_out, key=len, reverse=True) if missing else ():
        if re.search(rf"(?<![\w/.-])(\./)?{re.escape(path.rstrip('/'))}(?![\w.-])", text):
            return f" ({path} was left out of the code snapshot: to share it, list it under `link`)"
    return ""
