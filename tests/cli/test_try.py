"""`hpod try`, which needs no broker."""

import signal

import pytest

from tests.job import Job
from tests.runtime.programs import program

pytestmark = pytest.mark.slow

SCRIPT = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--out", type=Path)
parser.add_argument("--lr", type=float)
args = parser.parse_args()
Path("notes.txt").write_text("four")
for epoch in range(1, 11):
    time.sleep(0.3)
    print(f"epoch {epoch} loss={args.lr / epoch}")
    (args.out / "model").write_text(str(epoch))
"""


def script(own):
    keys = {"space": {"lr": [6.0, 8.0]}, "initial": {"lr": 6.0}, "trials": 2, "repeats": 3, "max_steps": 10}
    return program(own, SCRIPT, "--out {trial.checkpoint_dir} {args}", **keys)


def test_it_shows_what_hpod_made_of_a_program_and_stores_nothing(own):
    job = script(own)
    before = set(own.project.iterdir())
    seen = own.json("try", job.file, "--steps", 3, "--cpu", "--workers", 2)
    assert (seen["command"][-1], seen["params"]) == ("--lr=6.0", {"lr": 6})
    assert seen["received"] == {"lr": 6}
    assert seen["lines"][-1] == {"text": "epoch 3 loss=2.0", "metrics": {"loss": 2}}
    assert [each["step"] for each in seen["steps"]] == [1, 2, 3]
    assert (seen["score_step"], seen["checkpoint_step"]) == (3, 3)
    assert seen["files"] == [
        {"folder": "checkpoint", "name": "model", "bytes": 1},
        {"folder": "outputs", "name": "notes.txt", "bytes": 4},
    ]
    cost, (first, _, last) = seen["cost"], (each["seconds"] for each in seen["steps"])
    assert cost["trial_seconds"] == pytest.approx(last + 7 * (last - first) / 2)
    assert (cost["trials"], cost["seconds"]) == (6, pytest.approx(3 * cost["trial_seconds"]))
    assert set(own.project.iterdir()) == before and not own.home.exists()
    assert not list((own.folder / "scratch").iterdir())


def test_it_gives_the_warnings_and_errors_of_a_real_search(own):
    job = Job(own, "def train(config, trial):\n    trial.report(loss=1)\n    return 2")
    assert "warning: The function reports loss and then returns" in own.hpod("try", job.file).stderr
    job = program(own, "print('loss: 1')")
    assert "The nearest is 'loss: 1'" in own.hpod("try", job.file, code=1).stderr


def test_ctrl_c_shows_what_was_seen_so_far(own):
    job = Job(own, "def train(config, trial):\n    trial.report(loss=0.25)\n    note()\n    gate()")
    running = own.start("try", job.file, cwd=own.project)
    job.await_notes()
    running.send(signal.SIGINT)
    assert running.wait() == 130 and "loss 0.25 at step 1" in running.output


def test_every_rank_of_a_distributed_trial_runs(own):
    code = "def train(config, trial):\n    note(rank=trial.rank)\n    return 1"
    job = Job(own, code, resources={"distributed": 2})
    own.hpod("try", job.file, "--cpu")
    assert sorted(each["rank"] for each in job.notes()) == [0, 1]


def test_a_command_finds_its_data_by_a_variable_and_beside_its_folder(own):
    (own.folder / "beside").write_text("2")
    job = program(own, "print('loss=' + sys.argv[1] + open('../beside').read())", "${DIGITS}")
    assert "train.py '${DIGITS}'" in own.hpod("check", job.file).stdout
    assert own.json("try", job.file, env={"DIGITS": "4"})["scores"] == {"loss": 42}
    assert "needs the variable DIGITS" in own.hpod("try", job.file, code=1).stderr
