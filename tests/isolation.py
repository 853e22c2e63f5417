"""A network namespace that has only loopback, for libraries that would otherwise call their makers."""

import json
import os
import subprocess
import sys

import pytest

ISOLATED = ["unshare", "--net", *(["--map-root-user"] if os.getuid() else [])]
_SESSION = """
import json, subprocess, sys

subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
def hpod(arguments):
    command = [sys.executable, "-m", "hpod", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout
commands = json.loads(sys.argv[1])
try:
    print(json.dumps([hpod(each) for each in commands]))
finally:
    if any(each[0] == "run" for each in commands):
        hpod(["broker", "stop"])
"""


def can_isolate():
    try:
        return (
            subprocess.run([*ISOLATED, "ip", "link", "set", "lo", "up"], capture_output=True).returncode == 0
        )
    except FileNotFoundError:
        return False


def isolated(box, *commands):
    """What each of these hpod commands prints, as data where it ends in --json."""
    if not can_isolate():
        pytest.skip("this library is only run in a network namespace, and none can be made here")
    quiet = {f"WANDB_{kind}_DIR": str(box.folder / "wandb") for kind in ("CACHE", "CONFIG", "DATA")}
    quiet |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    quiet |= {"MLFLOW_DISABLE_TELEMETRY": "true", "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(
        [*ISOLATED, sys.executable, "-c", _SESSION, json.dumps([each.split() for each in commands])],
        env=box.env | quiet,
        cwd=box.project,
        capture_output=True,
        text=True,
    )
    print(done.stderr)  # pytest shows it if the test fails
    assert done.returncode == 0
    outputs = zip(commands, json.loads(done.stdout), strict=True)
    return [json.loads(output) if command.endswith("--json") else output for command, output in outputs]
