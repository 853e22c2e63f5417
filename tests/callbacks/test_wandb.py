"""W&B's own client, offline, in a network namespace that has only loopback."""

import itertools
import json
import subprocess
import sys

import pytest

from tests.isolation import ISOLATED, can_isolate

pytestmark = pytest.mark.slow

SESSION = """
import json, pathlib, subprocess, sys, time

HPOD = [sys.executable, "-m", "hpod"]
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
def hpod(*arguments):
    subprocess.run([*HPOD, *arguments], check=True, stdout=sys.stderr)
try:
    command = [*HPOD, "run", "experiment.yaml", "--cpu", "--workers", "1"]
    running = subprocess.Popen(command, stdout=sys.stderr)
    while running.poll() is None and not pathlib.Path("../halfway").exists():
        time.sleep(0.05)
    hpod("update", "logged", "--set", "priority=1", "--yes")
    pathlib.Path("../updated").touch()
    assert running.wait() == 0
    hpod("export", "logged", "../exported")
finally:
    hpod("broker", "stop")

from wandb.proto.wandb_internal_pb2 import Record

def records(path):
    '''A run's file is a LevelDB log: blocks of 32 KiB, each piece after a header of 7 bytes.'''
    data, at, whole = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if (left := -at % 32768) and left < 7:
            at += left
            continue
        size, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        whole, at = whole + data[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):
            yield Record.FromString(whole)
            whole = b""

def values(items):
    pairs = ((item.key or ".".join(item.nested_key), json.loads(item.value_json)) for item in items)
    return {name: value for name, value in pairs if not name.startswith("_")}

runs = {}
for path in pathlib.Path("../exported").rglob("*.wandb"):
    found = list(records(path))
    of = lambda kind: [getattr(each, kind) for each in found if each.WhichOneof("record_type") == kind]
    (run,) = of("run")
    runs[run.display_name] = {
        "place": [run.project, run.run_group],
        "config": values(run.config.update),
        "changes": [values(each.update) for each in of("config") if values(each.update)],
        "history": [values(each.item) for each in of("history")],
        "axes": sorted({each.step_metric for each in of("metric")}),
        "exit": [each.exit_code for each in of("exit")],
    }
print(json.dumps(runs))
"""


@pytest.mark.usefixtures("shared_broker")  # which has installed mongod while there was a network
def test_each_trial_is_a_run_with_its_config_once_and_flat_numbers(own):
    if not can_isolate():
        pytest.skip("wandb is only run in a network namespace, and none can be made here")
    own.write(
        "train.py",
        """
        import os, pathlib, time

        def train(config, trial):
            for step in trial.steps():
                trial.report(val={"loss": config["net"]["x"] / step}, note="text", timesteps_total=10 * step)
                assert config["net"]["x"] == 1
                pathlib.Path(os.environ["GATES"], "halfway").touch()
                while not pathlib.Path(os.environ["GATES"], "updated").exists():
                    time.sleep(0.05)
        """,
    )
    own.write(
        "experiment.yaml",
        """
        name: logged
        run: train.py:train
        minimize: val/loss
        max_steps: 2
        retries: 0
        config: {net: {depth: 3}}
        space:
          net.x: grid([1, 2])
        callbacks: [{name: wandb, project: tests}]
        """,
    )
    private = {f"WANDB_{kind}_DIR": str(own.folder / "wandb") for kind in ("CACHE", "CONFIG", "DATA")}
    own.env["GATES"] = str(own.folder)
    done = subprocess.run(
        [*ISOLATED, sys.executable, "-c", SESSION],
        env=own.env | private | {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"},
        cwd=own.project,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    runs = json.loads(done.stdout)
    assert sorted(runs) == ["logged-0", "logged-1"], done.stderr
    # The update may make the new callback hear a report again.
    history = runs["logged-0"]["history"]
    history[:] = [row for row, _ in itertools.groupby(history)]
    assert "failed in" not in done.stderr
    assert runs["logged-0"] == {
        "place": ["tests", "logged"],
        "config": {"net": {"depth": 3, "x": 1}},
        "changes": [],
        "history": [
            {"step": 1, "val/loss": 1.0, "timesteps_total": 10},
            {"step": 2, "val/loss": 0.5, "timesteps_total": 20},
        ],
        "axes": ["timesteps_total"],
        "exit": [0],
    }
    assert runs["logged-1"]["exit"] == [1]
