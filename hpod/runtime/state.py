"""A checkpoint as a folder: a file for each tracked object, the user's own files, and `.hpod/`."""

from __future__ import annotations

import contextlib
import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from hpod.model.errors import HpodError, InputError
from hpod.runtime import adapters, portable, randomness
from hpod.runtime.job import Folders, Job

FORMAT_VERSION = 1
_OWN = ".hpod"
_MANIFEST = f"{_OWN}/manifest.json"
_RANDOM = f"{_OWN}/random.msgpack"


def _tracked_files(folder: Path) -> dict[str, str]:
    if not (folder / _MANIFEST).exists():
        return {}
    manifest = json.loads((folder / _MANIFEST).read_text(encoding="utf-8"))
    if manifest["format"] > FORMAT_VERSION:
        raise HpodError(f"The checkpoint has format {manifest['format']}. Upgrade hpod on this machine.")
    return {name: Path(file).name for name, file in manifest["tracked"].items()}


def set_apart(folders: Folders) -> None:
    """Move hpod's part out of a checkpoint that was unpacked into the user's folder."""
    folders.tracked.mkdir()
    for name in [*_tracked_files(folders.checkpoint).values(), _OWN]:
        (folders.checkpoint / name).rename(folders.tracked / name)


class State:
    def __init__(self, job: Job, warn: Callable[[str], None]) -> None:
        self._job = job
        self._folders = Folders(job.folder)
        self._warn = warn
        self._objects: dict[str, tuple[Any, adapters.Adapter]] = {}
        self._random_is_restored = False
        self.uses_folder = False

    def __bool__(self) -> bool:
        """Whether there is anything to save."""
        return bool(self._objects) or (self.uses_folder and any(self._folders.checkpoint.iterdir()))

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
            again, self._objects[name] = name in self._objects, (value, adapter)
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

    def restore_random(self, for_good: bool) -> None:
        """Until the training begins, more objects may be built, which draws numbers again."""
        if not self._random_is_restored and self._job.progress.step and not self._job.inherited:
            path = self._folders.tracked / _RANDOM
            if path.exists():
                randomness.restore(portable.read(path))
        self._random_is_restored |= for_good

    def training_began(self) -> None:
        self._random_is_restored = True

    def save(self, target: Path) -> None:
        try:
            self._write(target)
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

    def _write(self, target: Path) -> None:
        (target / _OWN).mkdir(parents=True)
        portable.write(randomness.capture(), target / _OWN, "random")
        files = {
            name: portable.write(adapter.save(value), target, name)
            for name, (value, adapter) in self._objects.items()
        }
        (target / _MANIFEST).write_text(
            json.dumps({"format": FORMAT_VERSION, "tracked": files}), encoding="utf-8"
        )
        if self.uses_folder:
            for name in [*files.values(), _OWN]:
                if (self._folders.checkpoint / name).exists():
                    raise InputError(f"{name} in trial.checkpoint_dir has a name that hpod needs. Rename it.")
            shutil.copytree(
                self._folders.checkpoint, target, dirs_exist_ok=True, ignore_dangling_symlinks=True
            )
