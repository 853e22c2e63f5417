"""An attempt's working directory: a copy of the snapshot, with links to what is not in it."""

from __future__ import annotations

import os
import re
import shutil
import socket
import stat
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from hpod.model.pickles import ATTACHED
from hpod.runtime.job import Job

#: The file in a snapshot's `.git` that says where, from the working directory, an attempt's belongs.
GIT_TOP = "hpod-top"
_MISSING = re.compile("No such file|not exist|not found|NotFound|No module|[Cc]annot (find|open)")


def lay_out(code: str, links: Mapping[str, str], work: str) -> None:
    os.makedirs(work)
    _copy(code, work)
    for name, original in links.items():
        path = os.path.normpath(os.path.join(work, name))
        try:
            os.symlink(original, path)
        except FileExistsError:
            pass
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.symlink(original, path)


def backdate(folder: str | Path) -> None:
    """File times are coarse, so only a time in the past is sure to differ from that of the next write."""
    past = (time.time() - 10,) * 2
    for path in _tree(str(folder)):
        os.utime(path, past, follow_symlinks=False)


def enter(job: Job) -> None:
    work = job.work
    os.environ.update(job.env)
    os.chdir(work)
    os.environ["PWD"] = work
    if job.import_paths:  # for the programs that it starts
        inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([*import_paths(job), *inherited]))


def import_paths(job: Job) -> list[str]:
    return [os.path.normpath(os.path.join(job.imported, each)) for each in job.import_paths]


class Reused:
    """A reused process's working directory, which is laid out again only if a trial has changed it."""

    def __init__(self) -> None:
        self._marks: dict[str, tuple[int, int]] = {}
        self._is_clean = False

    def is_unchanged(self) -> bool:
        """To be asked after each trial."""
        try:
            self._is_clean = all(_mark(path) == mark for path, mark in self._marks.items())
        except OSError:
            self._is_clean = False
        return self._is_clean

    def lay_out(self, code: str, links: Mapping[str, str], work: str) -> None:
        if self._is_clean:
            return
        if os.path.lexists(work):
            # Moved first, since a trial may have left something in it that cannot be removed.
            old = tempfile.mkdtemp(dir=os.path.dirname(work))
            os.rename(work, os.path.join(old, "work"))
            shutil.rmtree(old, ignore_errors=True)
        lay_out(code, links, work)
        past = (time.time() - 10,) * 2
        for path in filter(_is_real_folder, _tree(work)):  # the files have the snapshot's times
            os.utime(path, past)
        self._marks = {path: _mark(path) for path in _tree(work)}


def _tree(top: str) -> Iterator[str]:
    for folder, _, files in os.walk(top):
        yield folder
        yield from (os.path.join(folder, each) for each in files)


def _is_real_folder(path: str) -> bool:
    return stat.S_ISDIR(os.lstat(path).st_mode)


def _mark(path: str) -> tuple[int, int]:
    status = os.lstat(path)
    return status.st_mtime_ns, status.st_mode


def _copy(source: str, target: str) -> None:
    with os.scandir(source) as entries:
        for entry in entries:
            path = os.path.join(target, entry.name)
            if entry.name == ".git":
                _share_repository(entry.path, target)
            elif entry.is_dir():
                os.mkdir(path)
                _copy(entry.path, path)
            elif entry.name != ATTACHED:
                shutil.copyfile(entry.path, path)
                status = entry.stat()
                os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
                if status.st_mode & 0o100:
                    os.chmod(path, 0o755)


def _share_repository(source: str, work: str) -> None:
    """git replaces a file and never writes into it, so attempts can share the files they start from."""
    with open(os.path.join(source, GIT_TOP), "rb") as file:
        target = os.path.normpath(os.path.join(work, file.read().decode(), ".git"))
    if os.path.exists(target):  # above the working directory of a reused process
        shutil.rmtree(target)
    os.mkdir(target)
    os.mkdir(os.path.join(target, "refs"))
    os.symlink(os.path.join(source, "objects"), os.path.join(target, "objects"))
    for name in set(os.listdir(source)) - {GIT_TOP, "refs", "objects"}:
        try:
            os.link(os.path.join(source, name), os.path.join(target, name))
        except OSError:  # not every file system has hard links
            shutil.copyfile(os.path.join(source, name), os.path.join(target, name))


def hint(text: str, job: Job) -> str:
    """Advice to add to an error that may come from running in a copy of the code folder."""
    text = text.replace(job.work + os.sep, "")
    if re.search(r"not a git repository|InvalidGitRepository|\bgit\b.*exit status 128", text):
        return _git_hint(job)
    if not _MISSING.search(text):
        return ""
    for path in sorted(job.left_out, key=len, reverse=True):
        if re.search(rf"(?<![\w/.-])(\./)?{re.escape(path.rstrip('/'))}(?![\w.-])", text):
            return f" ({path} was left out of the code snapshot: to share it, list it under `link`)"
    if variable := re.search(r"\$\{([A-Z_][A-Z\d_]*)\}", text):
        return f" ({variable[1]} is not set on {socket.gethostname()}: set it there, and restart the worker)"
    outside = re.search(r"(?<![\w.])\.\./[^\s'\"]+", text)
    if outside and job.origin and _is_out_of_reach(outside[0], job):
        return (
            f" (a trial runs in a copy of {job.origin}, and on {socket.gethostname()} that copy has no "
            f"{outside[0]}: give the path as a constant such as ${{DATA}}/train, which each worker fills in)"
        )
    return ""


def _is_out_of_reach(path: str, job: Job) -> bool:
    """Whether it may be there by hand. A mistyped path is not the copy's fault."""
    return not os.path.isdir(job.origin) or os.path.exists(os.path.join(job.origin, path))


def _git_hint(job: Job) -> str:
    if not job.origin or os.path.exists(os.path.join(job.code, ".git")):
        return ""
    return (
        f" (a trial runs in a copy of the code, where git works only if {socket.gethostname()} has a "
        f"repository at {job.origin}: pass what you need from git as a constant in `config`)"
    )
