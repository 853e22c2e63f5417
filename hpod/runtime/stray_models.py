"""Models that a trial saves outside its own folders, where they are lost or overwritten."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from hpod.model.archive import OUTPUT_MARK
from hpod.model.names import flatten
from hpod.model.pickles import PICKLED
from hpod.runtime.checkpoint import listing
from hpod.runtime.job import Folders, Job

_MOST_FILES = 2000  # looked at in each place
_MOST_PATHS = 50
_DATA = re.compile(r"data|cache|processed", re.IGNORECASE)
_PATH = re.compile(r"""(?:^|(?<=["'=]))(?:\.\./|~/|/)[\w.~/-]+""")


def warning(job: Job, since: float) -> str | None:
    """Only places that the code or the settings spell out are looked at, since others write files too."""
    own = Folders(job.folder)
    for written in _paths(job):
        place = Path(os.path.normpath(os.path.join(job.work, os.path.expanduser(written))))
        if place.is_relative_to(job.work) or own.root.is_relative_to(place) or len(place.parts) < 3:
            continue
        for path in itertools.islice(_files(place), _MOST_FILES):
            name = os.path.normpath(os.path.join(written, os.path.relpath(path, place)))
            if _is_new_model(path, name, since):
                is_lost = path.resolve().is_relative_to(own.root.resolve())
                fate = "is removed with it" if is_lost else "any other trial may overwrite"
                folder = "{trial.checkpoint_dir}" if job.command else "trial.checkpoint_dir"
                return (
                    f"A trial wrote {listing.family(name)}, which {fate}. To get the winner's, save it in "
                    f"{folder} or inside the working directory."
                )
    return None


def _paths(job: Job) -> list[str]:
    values = flatten(job.config, ".").values()
    texts = [*(job.command or ()), *(str(each) for each in values if isinstance(each, (str, Path)))]
    for source in itertools.islice(Path(job.code).rglob("*.py"), _MOST_FILES):
        with contextlib.suppress(OSError):
            texts.append(source.read_text(errors="replace"))
    # A script's function may have captured a path into the script's own folder, as from `__file__`.
    is_from_script = job.origin and (job.run or "").startswith(PICKLED)
    spelt = sorted({each for text in texts for each in _PATH.findall(text)})[:_MOST_PATHS]
    return [*spelt, job.origin] if is_from_script else spelt


def _files(place: Path) -> Iterator[Path]:
    if os.path.isfile(place):
        yield place
    for parent, folders, names in os.walk(place):
        if OUTPUT_MARK in names or "pyvenv.cfg" in names:
            folders.clear()
            continue
        folders[:] = [each for each in folders if not each.startswith(".")]
        yield from (Path(parent, each) for each in names)


def _is_new_model(path: Path, name: str, since: float) -> bool:
    end = "/".join(Path(name).parts[-2:])
    if listing.likeness(end) < listing.MODEL or _DATA.search(end):
        return False
    try:
        return path.stat().st_mtime >= since
    except OSError:
        return False
