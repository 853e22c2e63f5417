"""Workers that build environments: side by side, slowly, and in vain."""

import json
import shutil
import signal

import pytest

from tests.environments.wheels import OFFLINE, built, gated_package, wheel
from tests.harness import is_alive, wait_for

pytestmark = pytest.mark.slow


def submit(box, name, module, **keys):
    box.write(
        f"{name}.py", f"import {module}\n\ndef train(config):\n    return {{'loss': {module}.VERSION}}\n"
    )
    keys |= {"run": f"{name}.py:train", "minimize": "loss", "trials": 2, "retries": 0, "pool": box.id}
    keys["space"] = {"x": "uniform(0, 1)"}
    box.hpod("submit", box.write(f"{name}-{box.id}.json", json.dumps(keys)))
    return f"{name}-{box.id}"


def scores(box, name):
    """Each trial must have needed one attempt."""
    box.hpod("wait", name, "--timeout", "120s")
    trials = box.json("trials", name)
    assert [len(box.json("show", name, each["number"])["attempts"]) for each in trials] == [1] * len(trials)
    return [each["score"] for each in trials]


def test_clashing_versions_share_a_worker_and_an_update_brings_a_new_one(box):
    worker = box.start("worker", "--pool", box.id, "--workers", 2)
    names = []
    for version in (1, 2):
        wheel(box.project / "wheels", "shapes", version)
        box.write(f"v{version}.txt", f"{OFFLINE}shapes=={version}\n")
    for version in (1, 2):
        names.append(submit(box, f"v{version}", "shapes", requirements=f"v{version}.txt"))
    assert [scores(box, each) for each in names] == [[1, 1], [2, 2]]
    assert len(built(box)) == 2

    shutil.rmtree(box.folder / "environments")
    box.hpod(
        "update", names[0], f"{names[0]}.json", "--set", "trials=3", "--set", "requirements=v2.txt", "--yes"
    )
    wait_for(lambda: box.json("status", names[0])["trials"]["completed"] == 3)
    assert sorted(scores(box, names[0])) == [1, 1, 2]
    assert worker.stop() == 0


def test_a_long_build_says_so_holds_nothing_up_and_is_made_once(box, brisk_broker):
    box.env["HPOD_HOME"] = str(brisk_broker.home)
    gate = gated_package(box)
    (gate / "hold").touch()
    box.write("requirements.txt", "./gated\n")
    box.write("plain.py", "VERSION = 3\n")
    slow = submit(box, "slow", "gated", requirements="requirements.txt")
    workers = [box.start("worker", "--pool", box.id, "--exit-when-idle", "3s") for _ in range(2)]
    wait_for((gate / "builds").exists)
    building = "its environment is being built on "  # until its driver is up, it waits for that
    wait_for(lambda: (box.json("status", slow)["waiting"] or "").startswith(building), "the reason")
    assert not box.json("status", slow)["warnings"]
    assert scores(box, submit(box, "quick", "plain")) == [3, 3]

    (gate / "hold").unlink()
    assert scores(box, slow) == [7, 7]
    assert [each.wait() for each in workers] == [0, 0]
    assert not any("taken for dead" in each.output for each in workers)
    assert len((gate / "builds").read_text().split()) == 1


def test_a_failed_build_is_shown_once_and_costs_no_trial(box):
    gate = gated_package(box)
    (gate / "fail").touch()
    box.write("requirements.txt", "./gated\n")
    worker = box.start("worker", "--pool", box.id)
    name = submit(box, "train", "gated", requirements="requirements.txt")
    wait_for(lambda: box.json("status", name)["warnings"])
    shown = box.hpod("status", name).stdout
    assert "could not be built from requirements.txt" in shown and shown.count("has caught fire") == 1
    assert worker.output.count("has caught fire") == 1
    assert not built(box)

    done = box.hpod("run", f"{name}.json", "--name", f"other-{box.id}", code=1)
    assert (done.stdout + done.stderr).count("has caught fire") == 1
    assert box.hpod("status", f"other-{box.id}", code=None).returncode

    (gate / "fail").unlink()
    assert scores(box, name) == [7, 7]


def test_a_killed_worker_takes_its_build_along_and_the_next_builds_anew(box):
    gate = gated_package(box)
    (gate / "hold").touch()
    box.write("requirements.txt", "./gated\n")
    worker = box.start("worker", "--pool", box.id)
    name = submit(box, "train", "gated", requirements="requirements.txt")
    builder = int(wait_for(lambda: (gate / "builds").exists() and (gate / "builds").read_text()))
    worker.send(signal.SIGKILL)
    wait_for(lambda: not is_alive(builder), "the build to end")
    (gate / "hold").unlink()
    box.start("worker", "--pool", box.id)
    assert scores(box, name) == [7, 7]
    assert len(built(box)) == 1
