"""The first release, taken from this repository's history."""

import shutil
import subprocess

import pytest

from tests.harness import ROOT

COMMIT = "e86100a"


def unpack(folder):
    """The environment in which `python -m hpod` is that release."""
    command = ["git", "archive", COMMIT, "hpod"]
    done = shutil.which("git") and subprocess.run(command, cwd=ROOT, capture_output=True)
    if not done or done.returncode:
        pytest.skip(f"this checkout has no history back to the release {COMMIT}")
    subprocess.run(["tar", "-x"], input=done.stdout, cwd=folder, check=True)
    return {"PYTHONPATH": str(folder)}
