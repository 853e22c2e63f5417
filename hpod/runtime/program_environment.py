"""The interpreter and the variables with which a `command` experiment's program starts."""

from __future__ import annotations

import os
import sys

from hpod.runtime.job import Job


def resolve(job: Job, arguments: list[str]) -> tuple[list[str], dict[str, str]]:
    """The arguments to execute, and their environment."""
    if arguments[0] in ("python", "python3"):
        arguments = [sys.executable, *arguments[1:]]
    # The worker's own tools, such as torchrun, are found even if its environment was never activated.
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)])
    return arguments, {"PYTHONUNBUFFERED": "1", **os.environ, "PATH": path}
