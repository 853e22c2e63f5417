"""The interpreter and the variables with which a `command` experiment's program starts."""

from __future__ import annotations

import os
import shutil
import sys

from hpod.runtime.job import Job


def resolve(job: Job, arguments: list[str]) -> tuple[list[str], dict[str, str]]:
    """The arguments to execute, and their environment."""
    # The worker's own tools, such as torchrun, are found even if its environment was never activated.
    tools = os.path.dirname(sys.executable)
    given = os.environ.get("PATH", os.defpath)
    path = os.pathsep.join([given, tools] if job.sets_path else [tools, given])
    if arguments[0] in ("python", "python3"):
        found = shutil.which(arguments[0], path=path) if job.sets_path else None
        python = found if found and os.path.dirname(found) != tools else sys.executable
        arguments = [python, *arguments[1:]]
    return arguments, {"PYTHONUNBUFFERED": "1", **os.environ, "PATH": path}
