"""Asking torch a question in a child process, so that this one never loads it or starts a GPU driver."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

from hpod.model.errors import HpodError
from hpod.model.exits import describe_exit

_TIMEOUT_SECONDS = 120
_MARK = "hpod-answer:"
# The working directory is dropped from the path: a user's `random.py` there would break torch's import.
_BEFORE = """
import sys
sys.path[:] = [entry for entry in sys.path if entry]
import importlib.util, json
spec = importlib.util.find_spec("torch")
"""
_IMPORT = """
if spec is None:
    sys.exit("torch is not installed. Run: pip install torch")
import torch
"""
_READ_BUILD = """
import os, runpy
folder = spec and spec.origin and os.path.dirname(spec.origin)
answer = bool(folder and runpy.run_path(os.path.join(folder, "version.py")).get("hip"))
"""
_AFTER = f"\nprint('\\n{_MARK}' + json.dumps(answer))"


def ask_torch(code: str, environ: Mapping[str, str]) -> Any:
    """Run `code` with `torch` and `sys` imported, and return the JSON value that it leaves in `answer`."""
    return _ask(_IMPORT + code, environ)


def is_built_for_rocm(environ: Mapping[str, str]) -> bool:
    """Whether such a torch is installed. It is not imported."""
    return bool(_ask(_READ_BUILD, environ))


def _ask(code: str, environ: Mapping[str, str]) -> Any:
    try:
        child = subprocess.run(
            [sys.executable, "-c", _BEFORE + code + _AFTER],
            env=dict(environ),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise HpodError(f"torch did not answer within {_TIMEOUT_SECONDS}s") from None
    except OSError as error:
        raise HpodError(f"Python could not be started: {error}") from None
    for line in child.stdout.splitlines():
        if line.startswith(_MARK):
            return json.loads(line.removeprefix(_MARK))
    raise HpodError(_cause(child.returncode, child.stderr))


def _cause(status: int, stderr: str) -> str:
    if status < 0:
        return f"torch {describe_exit(status)}"
    # CUDA errors run to several lines, so take all that follows the last traceback's frames.
    lines = stderr.rpartition("Traceback (most recent call last):")[2].splitlines()
    message = " ".join(line for line in lines if line and not line.startswith(" "))
    return message[:1000] or f"torch {describe_exit(status)}"
