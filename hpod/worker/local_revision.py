"""An experiment's settings and code, fitted to this machine."""

from __future__ import annotations

import asyncio
import dataclasses
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from hpod.devices.environment import thread_environment
from hpod.devices.placement import Request
from hpod.environments.preparation import Order
from hpod.model.errors import HpodError
from hpod.model.experiment import Code, Revision
from hpod.model.messages import Work
from hpod.model.pickles import PICKLED, PYTHON
from hpod.runtime import workspace
from hpod.runtime.program_environment import PYTHON_VARIABLE
from hpod.spec.settings import Settings
from hpod.worker import repository
from hpod.worker.environment import EnvironmentBuild, unpacked_files
from hpod.worker.launcher import Recipe
from hpod.worker.variables import Variables


class LocalRevision:
    def __init__(self, revision: Revision, environ: Mapping[str, str]) -> None:
        self.number = revision.number
        self.seed = revision.seed
        self._code = revision.code
        self.settings = Settings.from_dict(revision.settings)
        self.folder: asyncio.Future[Path] | None = None  # the unpacked snapshot
        self.links: dict[str, str] = {}
        self.nesting = _nesting(self._code)
        self.variables = Variables(self.settings, environ)
        self.constants = self.variables.constants()
        self.build = EnvironmentBuild()
        self._recipes: dict[tuple[int, str | None], Recipe] = {}

    @property
    def is_ready(self) -> bool:
        return self.build.ready is not None or not self.settings.has_environment

    @property
    def python(self) -> str | None:
        """None: the worker's."""
        return self.build.ready.python if self.build.ready else None

    @property
    def code(self) -> Code:
        """With the import paths that its environment adds."""
        if self.build.ready is None:
            return self._code
        paths = dict.fromkeys([*self._code.import_paths, *self.build.ready.import_paths])
        return dataclasses.replace(self._code, import_paths=tuple(paths))

    @property
    def _is_pickled(self) -> bool:
        return (self.settings.run or "").startswith(PICKLED)

    def environment_order(self, unpacked: Path) -> Order:
        return Order(
            python=self.variables.python(),
            requirements=self.settings.requirements,
            files={
                name: path for name, path in unpacked_files(unpacked).items() if not name.startswith(PICKLED)
            },
            origin=self.code.folder,
            inherited=self.variables.inherited(),
            env=self.variables.own,
            command=self.settings.command,
            pickled_by=self.code.python if self._is_pickled else None,
        )

    def furnish(self, unpacked: Path) -> None:
        """Add to the unpacked snapshot, and to `links`, what this machine has of the code's surroundings."""
        repository.imitate(self.code, unpacked)
        workspace.backdate(unpacked)
        for name in (*self.code.neighbours, *self._package_parts(unpacked)):
            original = os.path.normpath(os.path.join(self.code.folder, name))
            if os.path.exists(original):
                self.links.setdefault(name, original)

    def _package_parts(self, unpacked: Path) -> Iterator[str]:
        """What an editable install has built into its packages, such as extensions or `_version.py`."""
        may_be_installed = self.code.import_paths or self.settings.python
        for name in self.code.left_out if may_be_installed else ():
            is_module = name.endswith((".py", ".so", ".dylib"))
            if is_module and (unpacked / name).with_name("__init__.py").exists():
                yield name

    def why_unfit(self) -> str | None:
        """It is asked again and again, since a missing folder may appear."""
        if self.code.python not in (None, PYTHON) and self._is_pickled and not self.settings.has_environment:
            return f"the function was pickled by Python {self.code.python}, but it runs Python {PYTHON}"
        if why := self.variables.why_unfit():
            return why
        for link in self.code.links:
            places = [os.path.join(folder, link) for folder in (self.code.folder, _own_folder())]
            if (found := next((each for each in places if os.path.exists(each)), None)) is None:
                lacked = " or ".join(dict.fromkeys(places))
                return f"the trials need the linked path {link}, but it has no {lacked}"
            self.links[link] = found
        return None

    def recipe(self, threads: int) -> Recipe:
        if not self.is_ready:
            raise HpodError("its environment was removed from the machine")
        if (threads, self.python) not in self._recipes:
            variables = self.build.ready.variables if self.build.ready else self.variables.environment()
            # Without this, asking torch whether there is a GPU would start CUDA, which no fork survives.
            env = {"PYTORCH_NVML_BASED_CUDA_CHECK": "1", **variables}
            env |= {PYTHON_VARIABLE: self.python} if self.python else {}
            env |= thread_environment(threads, env)
            preload = () if self.settings.command else self.code.preload
            if self._is_pickled:
                preload += ("pickles",)
            # A command's program alone runs in the environment, which may thus have any Python.
            python = None if self.settings.command else self.python
            self._recipes[threads, self.python] = Recipe(tuple(sorted(env.items())), preload, python)
        return self._recipes[threads, self.python]

    def request(self, work: Work | None) -> Request:
        if work is None:
            return Request(self.settings.resources)
        return Request(self.settings.resources, work.learned_gpu_bytes, work.alone, work.solo)


def _nesting(code: Code) -> str:
    """As many of the code's own folders as are needed to hold its neighbours and its repository."""
    paths = [*code.neighbours, code.checkout.top if code.checkout else ""]
    levels = max(each.split("/").count("..") for each in paths)
    return "/".join(Path(code.folder).parts[-levels:]) if levels else ""


def _own_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return os.sep
