"""A checkpoint as a folder: a file for each tracked object, the user's own files, and `.hpod/`."""

from __future__ import annotations

import contextlib
import json
import pickle
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpod.model import archive
from hpod.model.errors import HpodError, InputError
from hpod.runtime import adapters, randomness
from hpod.runtime.checkpoint import listing, portable
from hpod.runtime.job import Folders, Job

FORMAT_VERSION = 1
_OWN = ".hpod"
_MANIFEST = f"{_OWN}/manifest.json"
_RANDOM = f"{_OWN}/random.msgpack"
_LISTING = f"{_OWN}/listing.msgpack"

#: The calls that may mark the start of training, from the vaguest to the surest.
_MARKS = ("track", "step", "steps")


def _manifest(folder: Path) -> dict[str, Any]:
    if not (folder / _MANIFEST).exists():
        return {"tracked": {}}
    manifest: dict[str, Any] = json.loads((folder / _MANIFEST).read_text(encoding="utf-8"))
    if manifest["format"] > FORMAT_VERSION:
        raise HpodError(f"The checkpoint has format {manifest['format']}. Upgrade hpod on this machine.")
    return manifest


def _tracked_files(folder: Path) -> dict[str, str]:
    return {name: Path(file).name for name, file in _manifest(folder)["tracked"].items()}


def set_apart(folders: Folders) -> None:
    """Move hpod's part out of a checkpoint that was unpacked into the user's folder."""
    folders.tracked.mkdir()
    for name in [*_tracked_files(folders.checkpoint).values(), _OWN]:
        (folders.checkpoint / name).rename(folders.tracked / name)
    listing.write(listing.take(folders.checkpoint, {}), folders.tracked / _LISTING)


def restored_listing(folders: Folders) -> listing.Listing:
    """The user's files as they were before the training code ran."""
    path = folders.tracked / _LISTING
    return listing.read(path) if path.exists() else {}


def holds_objects(folders: Folders) -> bool:
    """Whether the checkpoint that the attempt starts from has tracked objects."""
    return bool(_tracked_files(folders.tracked))


@dataclass(frozen=True)
class Contents:
    """hpod's part of a checkpoint. The states may share their memory with the objects."""

    objects: dict[str, Any]
    random: dict[str, Any]
    idle: list[str]


class State:
    def __init__(self, job: Job, warn: Callable[[str], None]) -> None:
        self._job = job
        self._folders = Folders(job.folder)
        self._warn = warn
        self._objects: dict[str, tuple[Any, adapters.Adapter]] = {}
        self._mark: str | None = None  # the surest of _MARKS that has come before the first report
        self._is_training = False
        self._first_random: dict[str, Any] | None = None  # at the first report
        self._reports = 0
        self.uses_folder = False

    @property
    def has_objects(self) -> bool:
        return bool(self._objects)

    @property
    def dicts(self) -> set[str]:
        return {name for name, (value, _) in self._objects.items() if isinstance(value, dict)}

    @property
    def knows_its_step(self) -> bool:
        """Otherwise the code would go through its whole loop again, with the weights that it left off at."""
        return self._mark in ("step", "steps") or bool(self.dicts)

    def folder(self) -> Path:
        self._folders.checkpoint.mkdir(parents=True, exist_ok=True)
        self.uses_folder = True
        return self._folders.checkpoint

    def track(self, objects: Mapping[str, Any], device: str, parts: Sequence[Any] = ()) -> None:
        """`parts` are optimisers and schedules that the objects' states include."""
        saved = _tracked_files(self._folders.tracked) if self._job.folder else {}
        for name, value in objects.items():
            if not name.isidentifier():
                raise InputError(f"trial.track: {name!r} names a file, so use only letters, digits and _.")
            adapter = adapters.adapter_for(name, value)
            again = name in self._objects
            self._objects[name] = (value, adapter)
            if again or not saved:
                continue
            if name not in saved:
                self._warn(f"The checkpoint holds no {name}, only {', '.join(saved)}; it starts afresh.")
                continue
            # Modules and optimisers copy their state to where it belongs; a dict keeps what it is given.
            state = portable.read(
                self._folders.tracked / saved[name], device if isinstance(value, dict) else "cpu"
            )
            with contextlib.ExitStack() as stack:
                for part in (value, *parts) if self._job.inherited else ():
                    stack.enter_context(adapters.keeping_hyperparameters(part))
                adapter.load(value, state)

    def reach(self, mark: str) -> None:
        """Restore the random states, if training began at this call in the attempt that saved them.

        Any earlier, the set-up that follows would draw other numbers than it did, such as another split.
        """
        if self._is_training or (mark == "step" and self._mark != "track"):
            return
        self._mark = mark
        self._is_training = mark == "steps"
        path = self._folders.tracked / _RANDOM
        if self._job.progress.step and not self._job.inherited and path.exists():
            manifest = _manifest(self._folders.tracked)
            if _MARKS.index(mark) >= _MARKS.index(manifest.get("began", "steps")):
                idle = () if mark == "steps" else manifest.get("idle", ())
                _restore_random(portable.read(path), idle)

    def note_report(self, is_step: bool) -> None:
        self._is_training = True
        self._reports += is_step
        if self._reports == 1 and is_step and self._mark in ("track", "step"):
            self._first_random = randomness.capture()

    def _idle_generators(self, states: dict[str, Any]) -> list[str]:
        """Those that only the set-up draws from. It does so again after a resume, and must get the same."""
        if self._first_random is None or self._reports < 2:
            return list(_manifest(self._folders.tracked).get("idle", ()))
        first = self._first_random
        return [name for name in first if pickle.dumps(first[name]) == pickle.dumps(states.get(name))]

    def object_states(self) -> dict[str, Any]:
        return {name: adapter.save(value) for name, (value, adapter) in self._objects.items()}

    def contents(self) -> Contents:
        random = randomness.capture()
        return Contents(self.object_states(), random, self._idle_generators(random))

    def save(
        self,
        target: Path,
        copy_file: Callable[[Path, Path], object] | None = shutil.copy2,
        contents: Contents | None = None,
    ) -> None:
        """By default the present `contents`. Without `copy_file` the code's own files are left out."""
        with explaining_failure(target):
            self._write(target, copy_file, contents or self.contents())

    def _write(
        self, target: Path, copy_file: Callable[[Path, Path], object] | None, contents: Contents
    ) -> None:
        (target / _OWN).mkdir(parents=True)
        portable.write(contents.random, target / _OWN, "random")
        files = {name: portable.write(state, target, name) for name, state in contents.objects.items()}
        manifest = {
            "format": FORMAT_VERSION,
            "tracked": files,
            "began": self._mark or "steps",
            "idle": contents.idle,
        }
        (target / _MANIFEST).write_text(json.dumps(manifest), encoding="utf-8")
        if self.uses_folder and copy_file:
            for name in [*files.values(), _OWN]:
                if (self._folders.checkpoint / name).exists():
                    raise InputError(f"{name} in trial.checkpoint_dir has a name that hpod needs. Rename it.")
            archive.copy_folder(self._folders.checkpoint, target, copy_file)


@contextlib.contextmanager
def explaining_failure(target: Path) -> Iterator[None]:
    """Around the writing of a folder, of which nothing is left if that fails."""
    try:
        yield
    except FileNotFoundError:  # the program has moved a file meanwhile
        shutil.rmtree(target, ignore_errors=True)
        raise
    except (OSError, RuntimeError) as error:
        shutil.rmtree(target, ignore_errors=True)
        # torch wraps a failed write in a RuntimeError.
        cause = next((each for each in (error, error.__context__) if isinstance(each, OSError)), None)
        if cause is None:
            raise
        raise HpodError(
            f"A checkpoint cannot be written to {target.parent}: {cause.strerror or cause}. The previous "
            "one is kept. Free some space, or set HPOD_SCRATCH on the worker to a larger disk."
        ) from None


def _restore_random(saved: dict[str, Any], idle: Collection[str]) -> None:
    now = randomness.capture()
    randomness.restore({name: now[name] if name in idle and name in now else saved[name] for name in saved})
