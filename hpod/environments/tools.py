"""Running uv and other programs for a build, with their output in the error."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import uv

from hpod.model.errors import HpodError
from hpod.model.exits import describe_exit

_MOST_LINES = 60
_MOST_CHARACTERS = 6000
# These would send uv to another interpreter or project than the one it is given.
_REDIRECTING = ("UV_PYTHON", "UV_SYSTEM_PYTHON", "UV_PROJECT", "UV_WORKING_DIR", "UV_LOCKED", "VIRTUAL_ENV")


def run(
    purpose: str, command: Sequence[str | Path], variables: Mapping[str, str], folder: Path | str = "/"
) -> bytes:
    """Its standard output. `purpose` is a clause for the error, such as `the environment was not built`."""
    try:
        done = subprocess.run(
            command, env=variables, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError as error:
        raise HpodError(f"{purpose}: {command[0]} cannot be run ({error.strerror})") from None
    if done.returncode:
        program = Path(command[0]).name
        raise HpodError(
            f"{purpose}: {program} {describe_exit(done.returncode)}\n{_excerpt(done.stderr)}".strip()
        )
    return done.stdout


def run_uv(
    purpose: str, arguments: Sequence[str | Path], variables: Mapping[str, str], folder: Path | str = "/"
) -> bytes:
    kept = {name: value for name, value in variables.items() if name not in _REDIRECTING}
    return run(purpose, [uv.find_uv_bin(), "--color=never", *arguments], kept, folder)


def _excerpt(output: bytes) -> str:
    # Without the names of uv's temporary folders, the same failure reads the same each time.
    lines = re.sub(r"/\.tmp\w{6}\b", "/.tmp", output.decode(errors="replace")).rstrip().splitlines()
    if len(lines) > _MOST_LINES:
        lines = [*lines[:10], "...", *lines[10 - _MOST_LINES :]]
    return "\n".join(f"  {each}".rstrip() for each in lines)[-_MOST_CHARACTERS:]
