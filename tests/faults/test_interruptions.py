"""What else may happen to a running search."""

import pytest

from tests.harness import wait_for
from tests.job import Job, outcomes

pytestmark = pytest.mark.slow


def test_two_runs_of_one_file_export_each_report_and_line_once(box):
    code = """
    def train(config, trial):
        gate()
        for step in trial.steps():
            time.sleep(0.4)
            print("line", step)
            trial.report(loss=1 / step)
    """
    job = Job(box, code, trials=2, max_steps=20)
    runs = [box.start("run", job.file, "--cpu", "--workers", 1, cwd=box.project) for _ in range(2)]
    wait_for(lambda: all("kept up to date" in each.output for each in runs), "both runs")
    job.open_gate()
    assert [each.wait() for each in runs] == [0, 0]
    for name in ("result.json", "output.log"):
        files = box.project.glob(f"hpod-results/{job.name}/*/{name}")
        assert [len(each.read_text().splitlines()) for each in files] == [20, 20]


def test_a_pause_says_which_trials_still_hold_a_worker(box):
    job = Job(box, "def train(config, trial):\n    trial.report(loss=1)\n    gate()").submit()
    job.worker()
    job.await_record(lambda trial: trial.progress.step)
    assert "1 trial will hold a worker" in box.hpod("pause", job.name).stdout
    job.await_reason("1 trial will hold a worker")
    job.open_gate()


def test_a_halt_from_a_newer_driver_pauses_the_trial_and_spares_its_worker(box):
    code = """
    def train(config, trial):
        while trial.attempt == 1:
            trial.report(loss=1)
            time.sleep(0.1)
        return 1
    """
    job = Job(box, code).submit()
    job.worker()
    job.await_record(lambda trial: trial.progress.step)
    with box.store() as store:
        work = {"experiment": store.experiments.by_name(job.name).id}
        store.connection.write(lambda db: db.work.update_one(work, {"$set": {"halt": "hibernate"}}))
    assert outcomes(job.wait()[0]) == ["paused", "completed"]
