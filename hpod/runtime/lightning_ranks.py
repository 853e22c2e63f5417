"""The further processes that Lightning starts for a trainer with several devices, in a function trial.

Lightning runs `__main__` again for each, which here is not the training code. They run this module instead.
"""

from __future__ import annotations

import contextlib
import dataclasses
import importlib.machinery
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from hpod.model import codec
from hpod.runtime.job import Job

_LAUNCHERS = frozenset(
    f"{package}.strategies.launchers.subprocess_script"
    for package in ("lightning.pytorch", "lightning.fabric", "pytorch_lightning", "lightning_fabric")
)
_LAUNCH_VARIABLES = ("MASTER_ADDR", "MASTER_PORT", "NODE_RANK", "LOCAL_RANK", "WORLD_SIZE")


@contextlib.contextmanager
def serving(job: Job) -> Iterator[None]:
    """While it lasts, a process that Lightning starts calls the job's function. They end with it."""
    ranks = _Ranks(job)
    watcher = _ImportWatcher(ranks.redirect)
    sys.meta_path.insert(0, watcher)
    try:
        for name in _LAUNCHERS:
            if name in sys.modules:
                ranks.redirect(sys.modules[name])
        yield
    finally:
        sys.meta_path.remove(watcher)
        ranks.restore()


class _Ranks:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._undo = contextlib.ExitStack()
        self._path = list(sys.path)
        self._variables: dict[str, str | None] = {}

    def restore(self) -> None:
        self._undo.close()

    def redirect(self, launcher: ModuleType) -> None:
        # Lightning has no public hook for the command of its ranks, or for what watches them.
        observe = getattr(launcher, "_launch_process_observer", None)
        if observe is None:
            return
        self._variables = self._variables or {name: os.environ.get(name) for name in _LAUNCH_VARIABLES}

        def observe_until_the_end(children: list[Any]) -> None:
            self._undo.callback(self._end, children)
            observe(children)

        self._replace(launcher, "_launch_process_observer", observe_until_the_end)
        self._replace(launcher, "_basic_subprocess_cmd", self._command)

    def _replace(self, launcher: ModuleType, name: str, value: object) -> None:
        self._undo.callback(setattr, launcher, name, getattr(launcher, name))
        setattr(launcher, name, value)

    def _command(self) -> list[str]:
        path = Path(self._job.folder, "lightning-job")
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(codec.pack(self._job))
        # With -m the user's modules, in the working directory, could stand in for those that hpod imports.
        start = f"import sys; sys.path[:] = {self._path!r}; from {__name__} import run_rank; run_rank()"
        return [sys.executable, "-c", start, str(path)]

    def _end(self, children: list[Any]) -> None:
        """Leave the process fit for another trial."""
        ending = children.copy()
        children.clear()  # Lightning's observer kills this process if it sees a child die
        for child in ending:
            child.kill()
            child.wait()
        distributed = sys.modules["torch"].distributed
        if distributed.is_initialized():
            distributed.destroy_process_group()
        for name, value in self._variables.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


class _ImportWatcher:
    """Lightning may be imported as late as inside the training function."""

    def __init__(self, on_import: Callable[[ModuleType], None]) -> None:
        self._on_import = on_import

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name in _LAUNCHERS else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_tell(module: ModuleType) -> None:
            execute(module)
            self._on_import(module)

        spec.loader.exec_module = execute_and_tell  # type: ignore[method-assign]
        return spec


def run_rank() -> None:
    """Call the job's function as a rank whose reports count for nothing."""
    from hpod.runtime import listening, running, workspace
    from hpod.runtime.session import Session

    job = codec.decode(Job, Path(sys.argv[1]).read_bytes())
    job = dataclasses.replace(job, rank=int(os.environ["LOCAL_RANK"]))
    workspace.enter(job)
    session = Session(job)
    with listening.in_function(session):
        running.call(session, None)
