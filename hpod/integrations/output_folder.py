"""Keeping apart the trials that name the same output folder."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path

from hpod.runtime.job import Job

_OWNER_FILE = ".hpod-trial"
_WRITING_S = 1.0


def own_folder(folder: str, job: Job) -> str:
    """That folder if this trial is the first to use it, or else one inside it."""
    path = Path(folder).resolve()
    name = f"trial-{job.number}-{job.seed}"
    private = [Path(each).resolve() for each in (job.folder, job.work)]
    if any(map(path.is_relative_to, private)) or _claim(path, name) == name:
        return folder
    inner = Path(folder, name)
    _claim(inner, name)
    return str(inner)


def _claim(folder: Path, name: str) -> str:
    """Returns the name of the folder's owner."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / _OWNER_FILE
    with contextlib.suppress(FileExistsError), path.open("x", encoding="utf-8") as file:
        file.write(name)
    # Another rank of this trial may have made the file, and not yet written it.
    deadline = time.monotonic() + _WRITING_S
    while not (owner := path.read_text(encoding="utf-8")) and time.monotonic() < deadline:
        time.sleep(0.01)
    return owner
