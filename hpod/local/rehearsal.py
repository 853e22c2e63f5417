"""`hpod try`: one trial of a project that was never submitted."""

from __future__ import annotations

import asyncio
import io
import os
import random
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

from hpod.client.project import Project
from hpod.devices.layout import Layout
from hpod.local.foreground import Foreground
from hpod.local.foreground import Rehearsal as Rehearsal
from hpod.model import archive
from hpod.model.errors import HpodError
from hpod.model.experiment import Revision
from hpod.model.messages import Blob, Work
from hpod.model.progress import Progress
from hpod.spec.settings import Settings
from hpod.store.blobs import Bucket
from hpod.worker.scratch import Scratch

_DRAWS = 1000


def rehearse(project: Project, layout: Layout, most_steps: int | None) -> Rehearsal:
    """The trial's output goes to standard error. Ctrl-C ends it, and what was seen until then is returned."""
    with Scratch(os.environ) as scratch:
        return asyncio.run(Stage(project, layout, scratch, most_steps).run())


def _first_point(settings: Settings, rng: random.Random) -> dict[str, Any]:
    given = settings.initial[0] if settings.initial else {}
    for _ in range(_DRAWS):
        if settings.allows(params := settings.space.complete(given, rng)):
            return params
    raise HpodError(f"None of {_DRAWS} random points meets the constraints. Give one under `initial`.")


class _Unpacker:
    """Stands where the broker would store the snapshot."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, blob_id: str, pieces: Iterable[bytes]) -> Blob:
        archive.extract(io.BytesIO(b"".join(pieces)), self._folder)
        return Blob(blob_id, 0, "")


class Stage(Foreground):
    def __init__(self, project: Project, layout: Layout, scratch: Scratch, most_steps: int | None) -> None:
        settings = project.settings
        seed = settings.seed or 0
        folder = scratch.new_path("code")
        code = project.snapshot.store(cast(Bucket, _Unpacker(folder)), "rehearsal")
        params = _first_point(settings, random.Random(seed))
        given = settings.initial[0] if settings.initial else {}
        answers = {name: value for name, value in given.items() if name not in settings.space}
        work = Work(0, 1, 1, 0, params, seed, Progress(), answers=answers)
        super().__init__(
            Revision(0, settings.to_dict(), seed, code), folder, work, layout, scratch, most_steps
        )
