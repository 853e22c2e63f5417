"""`update`, `retry`, `discard`, `delete` and `warm_start`."""

import json
import os
import pty
import shutil
import subprocess
import sys

import psutil
import pytest

from hpod.store.keys import under
from hpod.store.schema import OF_EXPERIMENTS
from tests.cli.projects import start_worker, write_project
from tests.harness import wait_for

pytestmark = pytest.mark.slow

# Each suggestion records how many scores the searcher could learn from.
COUNTING = """
import math, hpod

class Counting(hpod.Searcher):
    def suggest(self, number, trials):
        known = [t for t in (*self.problem.warm_start, *trials) if t.loss < math.inf and not t.discarded]
        return {"x": number / 100, "known": len(known)}
"""
COUNTED = {
    "searcher": "counting:Counting",
    "space": {"x": "uniform(0, 1)", "known": "uniform(0, 99, step=1)"},
}


def finish(box, name=None):
    box.hpod("wait", name or box.id)
    return box.json("trials", name or box.id)


def test_raising_the_budget_runs_exactly_the_rest_informed_by_the_first(box):
    box.write("counting.py", COUNTING)
    write_project(box, trials=20, **COUNTED)
    box.hpod("run", "experiment.yaml", "--cpu")
    before = box.json("trials")
    assert "trials: 20 -> 30" in box.hpod("update", box.id, "--set", "trials=30").stdout
    assert "It keeps its updates" in box.hpod("run", "experiment.yaml", "--cpu").stdout
    after = box.json("trials")
    assert after[:20] == before
    assert [each["state"] for each in after[20:]] == ["completed"] * 10
    assert after[20]["params"]["known"] == 20


def test_a_file_without_a_seed_goes_on_and_draws_other_values_after_a_fresh_start(box):
    def run(*options):
        """The values of the folder's latest experiment."""
        box.hpod("run", "experiment.yaml", "--cpu", *options)
        return [each["params"]["x"] for each in box.json("trials", "--sort", "number")]

    write_project(box, seed=None)
    values = run()
    assert run() == values
    assert set(run("--fresh")).isdisjoint(values)


@pytest.mark.parametrize("searcher", ["random", "tpe"])
def test_a_changed_space_keeps_the_history_and_drops_the_dropped_choice(box, searcher):
    space = {"x": "uniform(0, 1)", "kind": ["old", "kept"]}
    write_project(box, trials=12, space=space, searcher=searcher, seed=1, config={"era": 1})
    start_worker(box)
    box.hpod("submit", "experiment.yaml")
    before = finish(box)
    assert "old" in [each["params"]["kind"] for each in before]

    space = {"x": "uniform(-1, 2)", "kind": ["kept", "new"]}
    write_project(box, trials=30, space=space, searcher=searcher, seed=1, config={"era": 2})
    assert "space.x: uniform(0, 1) -> uniform(-1, 2)" in box.hpod("update", box.id, "experiment.yaml").stdout
    after = finish(box)
    assert after[:12] == before
    assert {each["params"]["kind"] for each in after[12:]} <= {"kept", "new"}
    assert {each["config"]["era"] for each in after[12:]} == {2}
    assert not all(0 <= each["params"]["x"] <= 1 for each in after[12:])


def test_what_would_make_scores_incomparable_is_refused_and_a_terminal_is_asked(box):
    write_project(box)
    box.hpod("run", "experiment.yaml", "--cpu")
    for change in ("minimize=other", "score=last", "max_steps=5", "repeats=2"):
        assert "incomparable" in box.hpod("update", box.id, "--set", change, code=2).stderr
    assert "Nothing to change" in box.hpod("update", box.id, "experiment.yaml").stdout

    for arguments in (["update", box.id, "--set", "priority=1"], ["delete", box.id]):
        ours, theirs = pty.openpty()
        os.write(ours, b"n\n")
        command = [sys.executable, "-m", "hpod", *arguments]
        declined = subprocess.run(command, stdin=theirs, env=box.env, capture_output=True, text=True)
        os.close(ours), os.close(theirs)
        assert (declined.returncode, "[y/N]" in declined.stderr) == (1, True)
    assert box.json("status", box.id)["revision"] == 0


def test_retry_reruns_only_the_failed_trials_with_the_new_code(box):
    write_project(box, "def train(c): return 1 / (c['x'] % 2)", space={"x": "grid([1, 2, 3, 4])"}, trials=4)
    start_worker(box)
    box.hpod("submit", "experiment.yaml")
    before = finish(box)
    box.write("train.py", "def train(c): return -c['x']")
    assert "train.py changed" in box.hpod("retry", box.id, cwd=box.folder).stdout
    after = finish(box)
    assert (after[0], after[2]) == (before[0], before[2])
    for trial in (after[1], after[3]):
        assert trial["score"] == -trial["params"]["x"]
        assert [each["outcome"] for each in trial["attempts"]] == ["error", "error", "completed"]
        old, _, new = (each["code"] for each in trial["attempts"])
        assert old == after[0]["attempts"][0]["code"] != new
    assert "no failed trial" in box.hpod("retry", box.id).stdout
    assert "Continuing" in box.hpod("submit", "experiment.yaml").stdout

    shutil.rmtree(box.project)
    box.project.mkdir()
    assert "stored code" in box.hpod("retry", box.id, 0).stdout
    box.hpod("wait", box.id)
    shown = box.json("show", box.id, 0)
    assert [each["metrics"] for each in shown["history"] + shown["superseded"]] == [{"loss": -1}, {"loss": 1}]


def test_a_failed_experiment_is_mended_by_one_retry(box):
    write_project(box, "import absent_module", trials=8, retries=0)
    assert "absent_module" in box.hpod("run", "experiment.yaml", "--cpu", code=1).stderr
    box.write("train.py", "def train(config): return 1")
    box.hpod("retry", box.id)
    assert box.json("run", "experiment.yaml", "--cpu")["trials"]["completed"] == 8


def test_a_discarded_trial_leaves_ranking_and_model_and_can_be_restored(box):
    box.write("counting.py", COUNTING)
    write_project(box, trials=3, **COUNTED)
    start_worker(box)
    box.hpod("submit", "experiment.yaml", "--wait")
    box.hpod("discard", box.id, 0)
    assert box.json("best")["number"] == 1
    box.hpod("update", box.id, "--set", "trials=4")
    trials = finish(box)
    assert (trials[0]["discarded"], trials[0]["score"], trials[3]["params"]["known"]) == (True, 0, 2)
    box.hpod("discard", box.id, 0, "--undo")
    assert box.json("best")["number"] == 0


def test_warm_start_takes_a_name_or_a_folder(box):
    box.write("counting.py", COUNTING)
    write_project(box, trials=3, **COUNTED)
    box.hpod("run", "experiment.yaml", "--cpu")
    both = json.dumps([box.id, f"hpod-results/{box.id}"])
    box.hpod("run", "experiment.yaml", "--cpu", "--set", f"warm_start={both}", "--set", "trials=1")
    assert box.json("best")["params"]["known"] == 6
    other_goal = ("--set", f"warm_start={box.id}", "--set", "minimize=other")
    assert "did not minimize other" in box.hpod("submit", "experiment.yaml", *other_goal, code=2).stderr
    assert (
        "no experiment named" in box.hpod("submit", "experiment.yaml", "--set", "warm_start=?", code=2).stderr
    )


FLOOD = """
import os

def train(config, trial):
    (trial.dir / "kept").touch()
    print("the head", flush=True)
    for _ in range(config["megabytes"]):
        os.write(1, (b"x" * 1023 + b"\\n") * 1024)
    for step in range(config["reports"]):
        trial.report(loss=-step)
    print("the tail")
"""


def test_a_flood_of_output_and_reports_takes_bounded_memory_and_delete_removes_it(box):
    reports = int(os.environ.get("FLOOD_REPORTS", 20_000))
    write_project(box, FLOOD, trials=1, config={"megabytes": 1024, "reports": reports})
    run, peak = box.start("run", "experiment.yaml", "--cpu", cwd=box.project), 0

    def measure():
        nonlocal peak
        try:
            family = [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]
            peak = max([peak, *(each.memory_info().rss for each in family)])
        except psutil.Error:
            pass
        return run.process.poll() is not None

    wait_for(measure, timeout=90 + reports / 500)
    assert run.wait() == 0, run.output
    assert 0 < peak < 300 << 20
    output = box.hpod("logs", box.id, 0).stdout
    assert output.startswith("the head\n") and output.endswith("the tail\n") and "were cut here" in output
    assert len(output) < 50 << 20
    with (box.project / "hpod-results" / box.id / "trial_00000" / "result.json").open() as lines:
        assert sum(1 for _ in lines) == reports

    with box.store() as store:
        query = under(store.experiments.by_name(box.id).id)

        def holding():
            return store.connection.read(
                lambda db: {each for each in OF_EXPERIMENTS if db[each].find_one(query)}
            )

        assert {"result", "logs", "code.chunks", "blobs.chunks", "trials", "rounds"} <= holding()
        box.hpod("delete", box.id)
        wait_for(lambda: not holding(), "the data to go")
    box.hpod("status", box.id, code=2)
