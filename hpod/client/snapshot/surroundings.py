"""What lies around the code folder and a trial may reach for: its neighbours, and its git repository."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from hpod.client.snapshot.mentions import Mentions
from hpod.model.experiment import Checkout
from hpod.runtime import git

# Each neighbour costs every attempt a link. Beyond this count only those that the code names get one.
_MOST = 200
_STEPS_UP = re.compile(
    r"""(?:(?<![\w.])\.\.(?![\w.])[/"', ]*|\.parent\b|(?:os\.path\.)?dirname\(|pardir\W*)+"""
)
_STEP_UP = re.compile(r"\.\.|parent|dirname|pardir")
_PARENTS = re.compile(r"\.parents\[(\d)\]")


def checkout(folder: Path, files: Iterable[str]) -> Checkout | None:
    """It is dirty if a tracked file has changed, or if one of `files` is not tracked."""
    if not any(os.path.exists(each / ".git") for each in (folder, *folder.parents)):
        return None
    top = git.run(folder, "rev-parse", "--show-cdup")
    if top is None:
        return None
    commit = git.run(folder, "rev-parse", "--verify", "--quiet", "HEAD")
    branch = git.run(folder, "symbolic-ref", "--quiet", "HEAD")
    changed = git.run(folder, "status", "--porcelain", "--untracked-files=no")
    tracked = set(git.names(git.run(folder, "ls-files", "--recurse-submodules", "-z")))
    dirty = None if changed is None else bool(changed) or not tracked.issuperset(files)
    return Checkout(os.path.normpath(top), commit, branch, dirty)


def neighbours(folder: Path, mentions: Mentions, repository: Checkout | None) -> tuple[str, ...]:
    """Such as `../datasets`: one level up, or as many as the code or the repository reach."""
    variables = "\n".join(value for value in os.environ.values() if value.startswith(".."))
    reach = max(_reaches(f"{mentions.text}\n{variables}"), default=0)
    levels = max(1, reach, repository.top.count("..") if repository else 0)
    found: list[str] = []
    for level, below in enumerate([folder, *folder.parents][:-1][:levels], start=1):
        names = []
        with contextlib.suppress(OSError):
            names = [name for name in os.listdir(below.parent) if name != below.name]
        names = sorted(name for name in names if not name.startswith(".git"))
        takes_all = level <= reach and len(names) <= _MOST
        for name in names:
            if (takes_all and not name.startswith(".")) or mentions.has(name) or f"/{name}" in variables:
                found.append("../" * level + name)
    return tuple(found)


def _reaches(text: str) -> Iterator[int]:
    """How many folders each path in the text climbs. Too many does no harm."""
    yield from (len(_STEP_UP.findall(each)) for each in _STEPS_UP.findall(text))
    yield from (int(index) + 1 for index in _PARENTS.findall(text))
