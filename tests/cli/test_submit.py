"""`run`, `submit`, `wait` and `status`."""

import contextlib
import os
import pty
import signal
import subprocess
import sys

import pytest

from tests.cli.projects import start_worker, write_project
from tests.harness import wait_for

pytestmark = pytest.mark.slow

ENDLESS = """
import os, time

def train(config, trial):
    state = {"steps": 0}
    trial.track(state=state)
    for step in trial.steps():
        state["steps"] += 1
        trial.report(loss=1 / step, steps=state["steps"])
        if os.path.exists(config["gate"]):
            return
        time.sleep(0.02)
"""


def start_endless(box):
    write_project(box, ENDLESS, trials=1, config={"gate": str(box.folder / "gate")})
    run = box.start("run", "experiment.yaml", "--cpu", cwd=box.project)
    wait_for(lambda: "Submitted" in run.output)
    wait_for(lambda: (status := box.json("status", box.id))["steps"] and status["workers"])
    return run


def test_what_init_writes_runs_from_a_stopped_broker_on_a_terminal(own):
    own.hpod("init")
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "hpod", "run", "experiment.yaml", "--cpu", "--set", "trials=4"]
    environment, shown = own.env | {"TERM": "xterm", "COLUMNS": "100"}, b""
    with subprocess.Popen(command, stdout=theirs, env=environment, cwd=own.project) as process:
        os.close(theirs)
        with open(ours, "rb") as terminal, contextlib.suppress(OSError):
            while piece := terminal.read1():
                shown += piece
    assert process.returncode == 0
    assert b"/4 ended" in shown and b"The best is trial" in shown
    assert own.json("broker", "status")["on_demand"]

    own.hpod("broker", "stop")
    assert [each["state"] for each in own.json("status")] == ["completed"]


def test_the_rule_for_a_second_submit(box):
    write_project(box)

    def submit(*options, code=0):
        done = box.hpod("submit", "experiment.yaml", *options, code=code)
        return done.stdout + done.stderr

    assert f"no worker serves the pool {box.id}" in submit()
    box.hpod("trials", "--output", "trials.csv")
    with (box.project / "run.log").open("w") as log:
        command = [sys.executable, "-m", "hpod", "submit", "experiment.yaml"]
        subprocess.run(command, stdout=log, stderr=log, env=box.env, cwd=box.project, check=True)
    assert f"Continuing {box.id}:" in (box.project / "run.log").read_text()
    assert f"Continuing {box.id}:" in submit()

    box.write("train.py", "def train(config): return 0")
    said = submit("--set", "trials=3")
    for expected in ("trials: 2 -> 3", "code: train.py changed", f"hpod update {box.id}", f"{box.id}-2"):
        assert expected in said
    assert "train.py changed" in submit("--name", box.id, code=2)
    assert f"Submitted {box.id}-3" in submit("--set", "trials=3", "--fresh")
    assert f"{box.id}-3 is still running" in box.hpod("wait", "--timeout", "0", code=1).stderr
    with box.store() as store:
        for each in store.experiments.named_like(box.id):
            store.experiments.delete(each.id)


def test_simultaneous_submits_make_one_experiment(box):
    write_project(box)
    start_worker(box)
    submits = [box.start("submit", "experiment.yaml", "--wait", cwd=box.project) for _ in range(3)]
    assert [each.wait() for each in submits] == [0] * 3
    assert sorted("Submitted" in each.output for each in submits) == [False, False, True]
    assert all("The best is trial" in each.output for each in submits)


def test_ctrl_c_pauses_and_the_same_command_continues(box):
    run = start_endless(box)
    status = box.json("status", box.id)
    assert status["driver"]["pid"] and status["workers"][0].keys() >= {"id", "host", "pid", "devices"}
    assert status["queues"].keys() == {"work", "result", "worker_join", "worker_leave"}
    assert status["waiting"] is None
    run.send(signal.SIGINT)
    assert run.wait() == 130
    assert "hpod resume" in box.hpod("status", box.id).stdout

    (box.folder / "gate").touch()
    assert box.json("run", "experiment.yaml", "--cpu")["state"] == "completed"
    (trial,) = box.json("trials")
    assert trial["attempts"][1]["from_step"] > 0
    assert trial["last"]["steps"] == trial["step"]


def test_a_second_ctrl_c_aborts_a_trial_that_never_reports(box):
    write_project(box, "import time\ndef train(config): time.sleep(600)", trials=1)
    run = box.start("run", "experiment.yaml", "--cpu", cwd=box.project)
    wait_for(lambda: "Submitted" in run.output)
    wait_for(lambda: box.json("status", box.id)["trials"]["running"])
    run.send(signal.SIGINT)
    wait_for(lambda: "A second Ctrl-C" in run.output)
    run.send(signal.SIGINT)
    assert run.wait() == 130
    assert "is paused" in run.output and "Traceback" not in run.output


def test_debug_stops_at_a_breakpoint(box):
    write_project(box, "def train(config):\n    breakpoint()\n    return 1", trials=1, config={"word": "ab"})
    done = box.hpod("run", "experiment.yaml", "--cpu", "--debug", input="p config['word'] * 2\nc\n")
    assert "'abab'" in done.stdout and "The best is trial 0" in done.stdout


def test_run_outlives_its_worker_and_the_brokers_service(own):
    own.hpod("broker", "start", "--lease", "3s")
    run = start_endless(own)
    service, worker = own.json("broker", "status")["pid"], own.json("status", own.id)["workers"][0]["pid"]
    for pid in (service, worker):
        os.kill(pid, signal.SIGKILL)
    (own.folder / "gate").touch()
    assert run.wait() == 0, run.output
    assert own.json("status", own.id)["state"] == "completed"


def test_pause_resume_and_cancel_reach_a_waiting_command(box):
    run = start_endless(box)
    watch = box.start("status", box.id, "--watch")
    assert "is paused" in box.hpod("pause", box.id).stdout
    wait_for(lambda: box.json("trials")[0]["state"] == "paused")
    box.hpod("resume", box.id)
    assert "is cancelled" in box.hpod("cancel", box.id).stdout
    assert (run.wait(), watch.wait()) == (1, 0)
    assert "is cancelled" in watch.output
    assert "cannot be resumed" in box.hpod("resume", box.id, code=1).stderr


def test_a_plug_ins_error_ends_the_wait_with_its_traceback(box):
    write_project(box, searcher="mine:Broken")
    box.write("mine.py", "import hpod\nclass Broken(hpod.Searcher):\n    def suggest(self, *_): return 1 / 0")
    error = box.hpod("submit", "experiment.yaml", "--wait", code=1).stderr
    assert "is paused" in error and "ZeroDivisionError" in error


def test_a_viewer_reads_but_cannot_submit(box):
    write_project(box)
    invite = {"HPOD_BROKER": box.hpod("broker", "invite", "--role", "viewer").stdout.strip()}
    assert isinstance(box.json("status", env=invite), list)
    assert "lack the right" in box.hpod("submit", "experiment.yaml", env=invite, code=3).stderr


def test_runs_workers_serve_only_its_experiment(box):
    write_project(box)
    box.hpod("submit", "experiment.yaml", "--name", f"other-{box.id}")
    box.hpod("run", "experiment.yaml", "--cpu")
    assert {each["state"] for each in box.json("trials", f"other-{box.id}")} == {"queued"}
    box.hpod("delete", f"other-{box.id}", "--yes")


def test_the_option_names_the_broker_before_the_variable_and_that_before_the_home(box):
    invite = box.hpod("broker", "invite", "--role", "viewer").stdout.strip()
    elsewhere = {"HPOD_HOME": str(box.folder / "unused")}
    box.hpod("status", "--broker", invite, env=elsewhere | {"HPOD_BROKER": "nonsense"})
    box.hpod("status", env=elsewhere | {"HPOD_BROKER": str(box.write("invite", invite))})
    assert not (box.folder / "unused").exists()
    assert "not an invite" in box.hpod("status", env={"HPOD_BROKER": "nonsense"}, code=2).stderr
