"""Code that saves for itself carries on from its checkpoint, or is seen to start over."""

import signal

import pytest

from tests.job import Job, outcomes
from tests.runtime.programs import best, program

pytestmark = pytest.mark.slow


def interrupt(job, step):
    worker = job.submit().worker()
    job.await_record(lambda trial: trial.progress.step >= step)
    worker.send(signal.SIGTERM)
    worker.wait()
    job.open_gate()
    job.worker()
    return job.wait()[0]


COUNTING = """
def loop(folder, report, resumes):
    done = int((folder / "model").read_text()) if resumes else 0
    for epoch in range(done + 1, 21):
        time.sleep(0.3 if not (OUTSIDE / "go").exists() else {step_s})
        {body}

def train(config, trial):
    loop(trial.checkpoint_dir, lambda epoch: trial.report(loss=1 / epoch, epoch=epoch), False)

if __name__ == "__main__":
    loop(Path(sys.argv[1]), lambda epoch: {report}, "--resume" in sys.argv)
"""
SAVE = "(folder / 'model').write_text(str(epoch))"
PATTERNS = {"loss": "loss={float}", "epoch": "epoch={int}"}


def counting(box, form, body, step_s=0.05, **keys):
    printed = "print(f'epoch={epoch} loss={1 / epoch}')"
    report = printed if form == "printing" else "hpod.report(loss=1 / epoch, epoch=epoch)"
    code = COUNTING.format(body=body, report=report, step_s=step_s)
    if form == "function":
        return Job(box, code, max_steps=20)
    metrics = PATTERNS if form == "printing" else None
    return program(box, code, "{trial.checkpoint_dir}", metrics=metrics, max_steps=20, **keys)


def history(job, number=0):
    return [(each["step"], each["metrics"]["epoch"]) for each in job.show(number)["history"]]


@pytest.mark.parametrize("form", ["function", "printing", "reporting"])
def test_code_that_starts_over_is_counted_from_its_start(box, form):
    job = counting(box, form, f"{SAVE}; report(epoch)")
    trial = interrupt(job, 2)
    assert (outcomes(trial), trial["score"], trial["cut_short"]) == (["preempted", "completed"], 0.05, False)
    assert history(job) == [(each, each) for each in range(1, 21)]
    assert "started over" in job.done.stderr


@pytest.mark.parametrize("form", ["printing", "reporting"])
@pytest.mark.parametrize(
    "body", [f"{SAVE}; report(epoch)", f"report(epoch); {SAVE}"], ids=["before", "after"]
)
def test_resume_adds_its_arguments_only_when_there_is_a_checkpoint(box, form, body):
    # With quicker steps, a busy machine can leave the order of saves and lines in doubt, which is warned of.
    job = counting(box, form, body, step_s=0.3, resume="--resume")
    trial = interrupt(job, 3)
    assert trial["attempts"][1]["from_step"] >= 3
    assert history(job) == [(each, each) for each in range(1, 21)]
    assert job.done.stderr == ""


def test_links_and_the_files_order_in_time_survive_a_resume(box):
    code = """
    def train(config, trial):
        folder = trial.checkpoint_dir
        done = 0
        if trial.attempt > 1:
            done = int((folder / "latest").read_text())
            newest = max(folder.glob("step_*"), key=os.path.getmtime)
            note(link=os.readlink(folder / "latest"), newest=newest.name)
        for step in trial.steps():
            time.sleep(0.02)
            done += 1
            (folder / f"step_{done}").write_text(str(done))
            (folder / "latest").unlink(missing_ok=True)
            (folder / "latest").symlink_to(folder / f"step_{done}")
            trial.report(loss=1 / done, checkpoint=step == 10)
            if step == 10 and trial.attempt == 1:
                os._exit(1)
    """
    job = Job(box, code, max_steps=12)
    assert job.run()[0]["score"] == 1 / 12
    assert job.notes(link="step_10", newest="step_10")
    assert (best(job)[1] / "latest").readlink().name == "step_12"


SPLITS = {
    "loop in a helper": "trial.track(state={}); split(trial); fit(trial, trial.steps())",
    "track in a helper": "(lambda: trial.track(state={}))(); split(trial); fit(trial, trial.steps())",
    "own loop": "trial.track(state={}); split(trial); fit(trial, range(trial.step + 1, 5))",
}


@pytest.mark.parametrize("form", SPLITS)
def test_a_resumed_trial_gets_the_same_split_and_the_same_later_draws(box, form):
    code = f"""
    import random
    def split(trial):
        note(rows=random.sample(range(100), 3))
    def fit(trial, steps):
        for step in steps:
            drawn = random.random()
            note(step=step, drawn=drawn)
            if step == 3 and trial.attempt == 1:
                os._exit(1)
            trial.report(loss=drawn, checkpoint=True)
    def train(config, trial):
        {SPLITS[form]}
    """
    job = Job(box, code, max_steps=4)
    assert outcomes(job.run()[0]) == ["crashed", "completed"]
    first, second = (each["rows"] for each in job.notes() if "rows" in each)
    before, after = (each["drawn"] for each in job.notes(step=3))
    assert (first, before) == (second, after)


@pytest.mark.parametrize("form", ["function", "printing"])
def test_a_population_that_saves_after_it_reports_counts_each_step_once(box, form):
    code = """
    def loop(folder, report):
        done = int((folder / "model").read_text()) if (folder / "model").exists() else 0
        for epoch in range(done + 1, 10):
            time.sleep(0.3)
            report(epoch)
            (folder / "model").write_text(str(epoch))
    def train(config, trial):
        loop(trial.checkpoint_dir, lambda epoch: trial.report(loss=config["x"] / epoch, epoch=epoch))
    if __name__ == "__main__":
        loop(Path(sys.argv[1]), lambda epoch: print(f"epoch={epoch} loss={float(sys.argv[2]) / epoch}"))
    """
    keys = {"trials": 2, "max_steps": 9, "scheduler": {"name": "pbt", "interval": 3}}
    if form == "function":
        job = Job(box, code, **keys)
    else:
        job = program(
            box, code, "{trial.checkpoint_dir} {x}", metrics=PATTERNS, space={"x": "uniform(0, 1)"}, **keys
        )
    trials = job.run(workers=2)
    assert any(each["schedule"] for each in trials) and job.status()["steps"] == 18
    assert history(job, 0) == history(job, 1) == [(each, each) for each in range(1, 10)]


def test_lines_that_a_program_prints_while_its_verdict_is_awaited_are_not_lost_to_a_pause(box):
    box.write(
        "slow.py",
        """
        import time, hpod
        class Slow(hpod.Scheduler):
            paused = None
            def decision_steps(self):
                return [3]
            def on_result(self, trial, result):
                if result.step == 3:
                    time.sleep(1.5)
                    return hpod.Decision("pause")
            def on_pause(self, trial):
                self.paused = trial.number
            def on_free_worker(self, can_start):
                number, self.paused = self.paused, None
                return None if number is None else hpod.Resume(number)
        """,
    )
    job = counting(box, "printing", f"{SAVE}; report(epoch)", resume="--resume", scheduler="slow:Slow")
    assert job.run()[0]["attempts"][1]["from_step"] == 3
    assert history(job) == [(each, each) for each in range(1, 21)]
