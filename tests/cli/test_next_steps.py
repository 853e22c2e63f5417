"""`enqueue`, `rerun` and `extend`."""

import json
import os
import subprocess
import sys

import pytest

import hpod
from hpod.client.longer import settings_for
from hpod.spec.loading import load_mapping
from tests.job import Job

slow = pytest.mark.slow


def connect(box, monkeypatch):
    monkeypatch.setenv("HPOD_HOME", str(box.home))
    monkeypatch.delenv("HPOD_BROKER", raising=False)
    return hpod.connect()


@slow
def test_a_hunch_starts_before_queued_trials_and_the_file_still_continues_the_search(box):
    code = """
    def train(config, trial):
        note(**config)
        gate()
        return config["x"]
    """
    job = Job(box, code, trials=4, space={"x": "uniform(0, 1)", "kind": ["a", "b"]}).submit()
    job.worker()
    job.await_notes()
    job.await_record(lambda trial: trial.work, number=1)
    assert "Did you mean kind" in box.hpod("enqueue", job.name, "--set", "knid=a", code=2).stderr
    assert "x: 7.0 is not in uniform(0, 1)" in box.hpod("enqueue", job.name, "--set", "x=7", code=2).stderr
    hunch = box.json("enqueue", job.name, "--set", "x=0")
    job.open_gate()
    assert len(job.wait()) == 4
    assert job.notes()[1]["x"] == 0
    assert box.json("best", job.name)["number"] == hunch["number"]

    late = box.json("enqueue", job.name, "--set", "kind=b")
    assert (late["number"], late["params"]) == (4, {"x": 0, "kind": "b"})
    assert [each["state"] for each in job.run()] == ["completed"] * 5
    assert f"Continuing {job.name}" in job.done.stdout


@slow
def test_a_continued_search_does_not_announce_the_trial_that_a_new_best_overtakes(box):
    code = "def train(config, trial):\n    trial.track(state={})\n    trial.report(loss=config['x'])"
    job = Job(box, code, trials=1, space={"x": "uniform(0, 1)"}, checkpoint={"keep": 1})
    job.run()
    box.hpod("enqueue", job.name, "--set", "x=0")
    job.run()
    said = job.done.stdout + job.done.stderr
    assert "trial 1 completed" in said and "trial 0 completed" not in said


@slow
def test_a_hunch_takes_no_point_from_a_grid(box, monkeypatch):
    code = "def train(config):\n    gate()\n    return 1"
    job = Job(box, code, trials=None, searcher=None, space={"x": "grid([1, 2, 3])"}).submit()
    first = job.await_record(lambda trial: trial.work).params["x"]
    assert connect(box, monkeypatch).experiment(job.name).enqueue(x=first).params == {"x": first}
    job.open_gate()
    assert sorted(each["params"]["x"] for each in job.run()) == sorted([1, 2, 3, first])


# Its loss is lowest at step 2, and each step draws from a generator that only hpod seeds and restores.
WALK = """
import random

def train(config, trial):
    state = {"at": random.random()}
    trial.track(state=state)
    for step in trial.steps():
        state["at"] += config["x"] * random.random()
        note(trial=trial.seed, step=step, at=state["at"])
        if config["x"] == 1:
            secret = 6 * 7
            raise ValueError("broken")
        trial.report(loss=config["x"] + state["at"] / 1000 - (step == 2) - 2 * (step == config["dip"]))
"""


@slow
def test_rerun_repeats_a_trial_with_its_stored_code_and_stores_nothing(box):
    box.write("helper.py", "")
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org"]
    job = Job(box, WALK, trials=2, max_steps=3, config={"dip": 0})
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *arguments], cwd=box.project, check=True)
    box.write("helper.py", "# edited")
    before = job.run()
    status = job.status()
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=box.project, text=True).strip()
    assert (status["git"]["commit"], status["git"]["dirty"]) == (commit, True)
    assert status["packages"]["pytest"] == pytest.__version__

    best = min(before, key=lambda each: each["score"])
    history = [each["metrics"] for each in job.show(best["number"])["history"]]
    script = box.hpod("rerun", job.name, "best", "--print").stdout
    assert box.python("-c", script).stdout.splitlines() == list(map(str, history))

    box.write("train.py", "raise SystemExit('edited since')")
    again = box.json("rerun", job.name, "best", "--checkpoint", box.folder / "weights")
    assert ([each["metrics"] for each in again["history"]], again["reproduced"]) == (history, True)
    stored = box.project / "hpod-results" / job.name / f"trial_{best['number']:05d}" / "checkpoint_000002"
    (state,) = (box.folder / "weights").glob("state.*")
    assert state.read_bytes() == (stored / state.name).read_bytes()

    debugged = box.hpod("rerun", job.name, 0, "--set", "x=1", "--pdb", input="p secret\nq\n", code=1)
    assert "(Pdb) 42" in debugged.stdout and "ValueError: broken" in debugged.stderr
    assert "Did you mean dip" in box.hpod("rerun", job.name, 0, "--set", "dipp=1", code=2).stderr
    assert job.trials() == before


PROGRAM = """
import argparse, json, os, pathlib, random

parser = argparse.ArgumentParser()
for name in ("--config", "--out", "--seed", "--epochs"):
    parser.add_argument(name)
args = parser.parse_args()
x = json.load(open(args.config))["x"]
assert x < 1, "too large"
saved = pathlib.Path(args.out, "state.json")
done, at = json.loads(saved.read_text()) if saved.exists() else (0, 0.0)
for epoch in range(done + 1, int(args.epochs) + 1):
    at -= x * random.Random(f"{args.seed}:{epoch}").random()
    saved.write_text(json.dumps([epoch, at]))
    print(f"epoch {epoch} loss={at!r} on {os.environ['OMP_NUM_THREADS']} threads, {os.environ['GREETING']}")
"""
COMMAND = {
    "run": None,
    "command": "python main.py --config {config_file} --out {trial.checkpoint_dir} "
    "--seed {trial.seed} --epochs 3",
    "metrics": {"loss": "loss={float}", "step": "epoch {int}"},
    "env": {"GREETING": "it's $a test"},
    "max_steps": 3,
}


@slow
def test_a_command_is_printed_debugged_and_extended(box):
    box.write("main.py", PROGRAM)
    job = Job(box, "", **COMMAND)
    box.env["OMP_NUM_THREADS"] = "3"
    job.run()
    del box.env["OMP_NUM_THREADS"]
    # Steps this quick may leave the order of saves and lines in doubt, which hpod then adds to the log.
    lines = box.hpod("logs", job.name, 0).stdout.splitlines(keepends=True)
    logged = "".join(each for each in lines if not each.startswith("hpod: "))
    assert logged.count("on 3 threads") == 3
    assert box.hpod("rerun", job.name, 0).stdout.startswith(logged)
    debugged = box.hpod("rerun", job.name, 0, "--set", "x=5", "--pdb", input="p x * 2\nq\n", code=1)
    assert "(Pdb) 10.0" in debugged.stdout

    # The interpreter that the environment was made from has no hpod.
    (box.folder / "bin").mkdir()
    (box.folder / "bin" / "python").symlink_to(os.path.realpath(sys.executable))
    line = box.hpod("rerun", job.name, "best", "--print", cwd=box.folder).stdout
    env = {"PATH": f"{box.folder / 'bin'}:{os.defpath}"}
    assert subprocess.check_output(["sh", "-c", line], cwd=box.folder, env=env, text=True) == logged

    assert "--epochs is raised to 5" in box.hpod("extend", job.name, "--max-steps", 5, "--top", 1).stdout
    assert (box.project / "hpod-results" / f"{job.name}-extended" / "report.html").exists()
    longer = box.json("show", f"{job.name}-extended", 0)
    assert [each["step"] for each in longer["history"]] == [4, 5]
    assert box.json("rerun", f"{job.name}-extended", 0)["reproduced"] is True


@slow
def test_an_extension_ends_as_one_long_run_does_and_outlives_its_origin(box, monkeypatch):
    job = Job(box, WALK, trials=4, max_steps=3, config={"dip": 6}, checkpoint={"keep": 2})
    leaders = sorted(job.run(), key=lambda each: each["score"])[:3]
    assert "have reached step 3" in box.hpod("extend", job.name, "--max-steps", 3, code=2).stderr
    done = box.hpod("extend", job.name, "--max-steps", 6, "--no-wait")
    assert "does not stretch" in done.stderr
    assert f"Trial {leaders[2]['number']} has no checkpoint" in done.stderr
    client = connect(box, monkeypatch)
    afresh = client.experiment(job.name).extend(max_steps=6, from_start=True)
    client.experiment(job.name).delete()
    job.worker()
    extended = client.experiment(f"{job.name}-extended")
    assert extended.status().extends.trials == tuple(each["number"] for each in leaders)
    for one, whole, leader in zip(extended.wait(150).trials, afresh.wait(150).trials, leaders, strict=True):
        assert (one.params, one.seed, one.step) == (leader["params"], leader["seed"], 6)
        assert one.score == whole.score < leader["score"]
        assert len(whole.history()) == 6
    assert [len(each.history()) for each in extended.trials()] == [4, 4, 6]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"max_steps": "passes", "config": {"passes": 9}}, {"config": {"passes": 30}}),
        ({"max_steps": "passes", "space": {"passes": [3, 9]}}, {"config": {"passes": 30}, "space": {}}),
        ({"config": {"epochs": 9}, "timeout": 3}, {"config": {"epochs": 30}, "max_steps": 30, "timeout": 10}),
        (
            {"max_steps": 9, "config": {"fit": {"max_epochs": 9}, "warmup_epochs": 9, "steps": 9}},
            {"config": {"fit": {"max_epochs": 30}, "warmup_epochs": 9, "steps": 9}},
        ),
        (
            {"max_steps": 9, "command": "go --num-epochs=9 --warmup-epochs 9 trainer.epochs=90"},
            {"command": ["go", "--num-epochs=30", "--warmup-epochs", "9", "trainer.epochs=90"]},
        ),
    ],
)
def test_the_length_is_raised_wherever_it_is_written(old, new):
    keys = {"minimize": "loss", "step_budget": 50, "confirm": True}
    settings, _ = settings_for(load_mapping(keys | old, needs_code=False), 9, 30, 2, ())
    assert (settings.max_steps, settings.trials, settings.step_budget, settings.confirm) == (
        30,
        2,
        None,
        None,
    )
    assert json.loads(json.dumps({key: settings.to_dict()[key] for key in new})) == new
