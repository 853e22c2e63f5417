"""A worker's environment variables: which of them a trial inherits, and how they fill in `${NAME}`."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from hpod.model.names import flatten
from hpod.runtime.git import REPOSITORY_VARIABLES
from hpod.runtime.program_environment import PYTHON_VARIABLE
from hpod.spec.command import VARIABLE, fill_variables, is_variable
from hpod.spec.settings import Settings

_OWN = ("HPOD_BROKER", "HPOD_TRIAL", PYTHON_VARIABLE)
# Where the worker stands among the processes of torchrun, srun, mpirun and the like.
_RANKS = re.compile(
    r"(LOCAL_|GLOBAL_|GROUP_|ROLE_|NODE_)?(RANK|WORLD_SIZE)|ROLE_NAME|MASTER_(ADDR|PORT)|TORCHELASTIC_\w+"
    r"|SLURM_(PROCID|LOCALID|NODEID|GTIDS|NTASKS|NPROCS|NNODES|JOB_NUM_NODES|N?TASKS_PER_NODE)"
    r"|SLURM_STEP_(NUM_TASKS|NUM_NODES|TASKS_PER_NODE)"
    r"|(OMPI|MV2)_COMM_WORLD_\w+|PMIX?_(RANK|SIZE|FD|PORT|ID|JOBID|NAMESPACE|SERVER_URI\w*)"
    r"|MPI_LOCAL(RANKID|NRANKS)|JSM_NAMESPACE_\w+|HOROVOD_(LOCAL_|CROSS_)?(RANK|SIZE)"
)


def misleads(name: str) -> bool:
    """Whether a trial that inherited it would take itself for a rank, or reach into the user's repository."""
    return name in REPOSITORY_VARIABLES or _RANKS.fullmatch(name) is not None


class Variables:
    def __init__(self, settings: Settings, environ: Mapping[str, str]) -> None:
        self._settings = settings
        self._environ = {name: value for name, value in environ.items() if name not in _OWN}
        self.own = {name: self._filled(value) for name, value in settings.env.items()}
        self._known = self._environ | self.own
        self._parameters = [*settings.space.names, *flatten(settings.config, ".")]

    def why_unfit(self) -> str | None:
        for key, name in self._missing():
            return f"{key} needs the variable {name}, but it was started without that"
        return None

    def environment(self) -> dict[str, str]:
        return self.inherited() | self.own

    def inherited(self) -> dict[str, str]:
        return {name: value for name, value in self._environ.items() if not misleads(name)}

    def python(self) -> str | None:
        return self._settings.python and self._filled(self._settings.python)

    def constants(self) -> dict[str, Any]:
        """A name that is not set, or not in capitals, may be meant for Hydra and stays as it is."""
        filled: dict[str, Any] = self._filled_constant(self._settings.config)
        return filled

    def words(self, template: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(fill_variables(template, self._parameters, lambda name: self._known.get(name, "")))

    def _missing(self) -> Iterator[tuple[str, str]]:
        for key, value in self._settings.env.items():
            yield from ((f"env.{key}", name) for name in VARIABLE.findall(value) if name not in self._environ)
        for name in VARIABLE.findall(self._settings.python or ""):
            if name not in self._environ:
                yield "python", name
        for word in (*(self._settings.command or ()), *self._settings.resume):
            names = filter(self._is_variable, VARIABLE.findall(word))
            yield from (("command", name) for name in names if name not in self._known)

    def _is_variable(self, name: str) -> bool:
        return is_variable(name, self._parameters)

    def _filled(self, text: str) -> str:
        # The worker's own tools count as part of its PATH, even if its environment was never activated.
        path = os.pathsep.join([os.path.dirname(sys.executable), self._environ.get("PATH", os.defpath)])
        return VARIABLE.sub(
            lambda match: path if match[1] == "PATH" else self._environ.get(match[1], ""), text
        )

    def _filled_constant(self, value: Any) -> Any:
        def variable(match: re.Match[str]) -> str:
            return self._known.get(match[1], match[0]) if self._is_variable(match[1]) else match[0]

        if isinstance(value, str):
            return VARIABLE.sub(variable, value)
        if type(value) is dict:
            return {key: self._filled_constant(each) for key, each in value.items()}
        if type(value) in (list, tuple):
            return type(value)(map(self._filled_constant, value))
        return value
