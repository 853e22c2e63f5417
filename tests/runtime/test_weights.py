"""The winner's weights are its scoring step's, however its code saves them."""

import signal

import pytest

import hpod
from tests.job import Job, outcomes
from tests.runtime.programs import best, program

pytestmark = pytest.mark.slow

LOOP = """
def save(folder, epoch, slowly=0.3):
    for name in ("model", "optimizer"):
        with open(folder / name, "w") as file:
            time.sleep(slowly / 2)
            file.write(str(epoch))

def loop(folder, report):
    (folder / "vocabulary").write_text("words")
    lowest = 9
    with open(folder / "train.log", "w", buffering=1) as log:
        for epoch, loss in enumerate([3, 2, 1, 1.5, 2], 1):
            time.sleep(0.3)
            log.write("an epoch\\n")
            {body}
            lowest = min(lowest, loss)
    {after}

def train(config, trial):
    loop(trial.checkpoint_dir, lambda loss: trial.report(loss=loss))

if __name__ == "__main__":
    loop(Path(sys.argv[1]), lambda loss: print(f"loss={{loss}}"))
"""
ORDERS = {
    "report, save": "report(loss); save(folder, epoch)",
    "report, save at once": "report(loss); save(folder, epoch, 0)",
    "report, wait, save": "report(loss); time.sleep(0.3); save(folder, epoch)",
    "save, report": "save(folder, epoch); report(loss)",
    "save, evaluate, report": "save(folder, epoch, 0); time.sleep(0.4); report(loss)",
    "report, save the best": "report(loss); loss < lowest and save(folder, epoch)",
    "save the best, report": "loss < lowest and save(folder, epoch); report(loss)",
}


def saving(box, form, body, after="pass", **keys):
    code = LOOP.format(body=body, after=after)
    return (
        Job(box, code, **keys) if form == "function" else program(box, code, "{trial.checkpoint_dir}", **keys)
    )


def epochs(folder):
    return [(folder / name).read_text() for name in ("model", "optimizer")]


@pytest.mark.parametrize("form", ["function", "printing"])
@pytest.mark.parametrize("order", ORDERS)
def test_the_checkpoint_is_the_scoring_steps(box, form, order):
    job = saving(box, form, ORDERS[order])
    (trial,) = job.run()
    assert (trial["score_step"], trial["checkpoint_step"], trial["caveats"]) == (3, 3, [])
    assert epochs(best(job)[1]) == ["3", "3"] and job.done.stderr == ""


@pytest.mark.parametrize("form", ["function", "printing"])
def test_weights_from_the_end_are_kept_and_said_to_be(box, form):
    job = saving(box, form, "report(loss)", after="save(folder, 'final')")
    job.run()
    said, folder = best(job)
    assert epochs(folder) == ["final", "final"]
    assert "saved at step 5, at the end of its run, but the score is from step 3" in said


@pytest.mark.parametrize("keys", [{"max_steps": 3}, {"target": 1}, {"stop": "loss <= 1"}], ids=str)
def test_a_program_that_is_ended_at_its_best_step_first_finishes_that_save(box, keys):
    job = saving(box, "printing", ORDERS["report, save"], **keys)
    assert job.run()[0]["checkpoint_step"] == 3
    assert epochs(best(job)[1]) == ["3", "3"]


def test_a_program_too_fast_to_follow_is_not_given_a_step_that_its_weights_may_not_have(box):
    code = """
    for epoch, loss in enumerate([3, 1, 2, 2], 1):
        print(f"loss={loss}")
        Path(sys.argv[1], "model").write_text(str(epoch))
    """
    job = program(box, code, "{trial.checkpoint_dir}")
    (trial,) = job.run()
    assert (best(job)[1] / "model").read_text() == str(trial["checkpoint_step"])


def test_a_save_in_the_background_is_waited_for(box):
    body = "__import__('threading').Thread(target=finish, args=[open(folder / 'model', 'w'), epoch]).start()"
    code = LOOP.format(body=f"{body}; report(loss)", after="pass")
    code += "def finish(file, epoch):\n    time.sleep(0.2)\n    file.write(str(epoch))\n    file.close()\n"
    job = Job(box, code)
    job.run()
    assert (best(job)[1] / "model").read_text() == "3"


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
        time.sleep(0.3 if not (OUTSIDE / "go").exists() else 0.05)
        {body}

def train(config, trial):
    loop(trial.checkpoint_dir, lambda epoch: trial.report(loss=1 / epoch, epoch=epoch), False)

if __name__ == "__main__":
    loop(Path(sys.argv[1]), lambda epoch: {report}, "--resume" in sys.argv)
"""
SAVE = "(folder / 'model').write_text(str(epoch))"
PATTERNS = {"loss": "loss={float}", "epoch": "epoch={int}"}


def counting(box, form, body, **keys):
    printed = "print(f'epoch={epoch} loss={1 / epoch}')"
    code = COUNTING.format(
        body=body, report=printed if form == "printing" else "hpod.report(loss=1 / epoch, epoch=epoch)"
    )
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
    job = counting(box, form, body, resume="--resume")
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


WRITES = """
def train(config):
    for name, size in {files}.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(str(config["x"]) * size)
    for loss in {losses}:
        hpod.report(loss=loss)
"""


@pytest.mark.parametrize("isolation", ["process", "reuse"])
def test_the_best_trials_keep_what_they_wrote_in_their_working_directory(box, isolation):
    code = WRITES.format(files={"outputs/model.txt": 1}, losses='[config["x"]]')
    job = Job(
        box, code, space={"x": "grid([3, 1, 2])"}, trials=3, checkpoint={"keep": 2}, isolation=isolation
    )
    job.run()
    said, folder = best(job)
    assert [each.name for each in folder.rglob("[!.]*")] == ["outputs", "model.txt"]
    assert (folder / "outputs/model.txt").read_text() == "1" and "as it left them" not in said
    exported = box.project.glob(f"hpod-results/{job.name}/*/outputs/outputs/model.txt")
    assert sorted(each.read_text() for each in exported) == ["1", "2"]
    loaded = hpod.load(box.project / "hpod-results" / job.name)
    assert (loaded.best.outputs() / "outputs/model.txt").read_text() == "1"
    assert job.done.stderr == ""


def test_outputs_that_are_dropped_are_named_and_those_from_a_later_step_are_said_to_be(box):
    code = WRITES.format(files={"runs/small.pt": 10, "runs/large_7.pt": 2000, "data/mnist": 1}, losses=[1, 2])
    job = Job(box, code, space={"x": "grid([1, 2])"}, trials=2, checkpoint={"outputs": "1KiB"})
    job.run()
    assert job.done.stderr.count("Dropped: runs/large_#.pt.") == 1 and "in data/" in job.done.stderr
    said, _ = best(job, "--outputs", box.folder / "outputs")
    assert [each.name for each in (box.folder / "outputs/runs").iterdir()] == ["small.pt"]
    assert "at the end of its run, after step 2, and the score is from step 1" in said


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


@pytest.mark.parametrize(
    ("exists", "fate"), [(True, "any other trial may overwrite"), (False, "is removed with it")]
)
def test_a_model_that_is_saved_outside_the_trials_folders_gets_a_warning(box, exists, fate):
    if exists:
        (box.folder / "saved").mkdir()
    job = Job(box, WRITES.format(files={"../saved/model.pt": 1}, losses=[1]), trials=2)
    job.run()
    assert job.done.stderr.count(f"A trial wrote ../saved/model.pt, which {fate}") == 1


MIXED = """
def loop(folder, report):
    def save(name):
        (folder() / name).write_text(str(epoch))
    lowest = 9
    for epoch, loss in enumerate([3, 2, 1, 1.5, 2], 1):
        time.sleep(0.2)
        {body}
        lowest = min(lowest, loss)
    {after}

def train(config, trial):
    loop(lambda: trial.checkpoint_dir, lambda loss: trial.report(loss=loss))

if __name__ == "__main__":
    loop(lambda: Path(sys.argv[1]), lambda loss: print(f"loss={{loss}}"))
"""
FILES = {
    "the folder is first asked for after a report": ("report(loss); save('m.pt')", "pass", 3, {"m.pt": "3"}),
    "last before and best after": (
        "save('last.pt'); report(loss); loss < lowest and save('best.pt')",
        "pass",
        3,
        {"last.pt": "3", "best.pt": "3"},
    ),
    "predictions before": ("save('preds.npy'); report(loss); save('m.pt')", "pass", 3, {"m.pt": "3"}),
    "a history, and the model at the end": (
        "report(loss); save('history.pkl')",
        "save('m.pt')",
        5,
        {"m.pt": "5"},
    ),
    "a history, and the model now and then": (
        "report(loss); save('history.pkl'); epoch % 2 or save('m.pt')",
        "pass",
        2,
        {"m.pt": "2"},
    ),
    "an optimizer a moment later": (
        "report(loss); save('m.pt'); time.sleep(0.1); save('adam.bin'); time.sleep(0.3)",
        "pass",
        3,
        {"m.pt": "3", "adam.bin": "3"},
    ),
    "a tokenizer at the end": (
        "report(loss); save('m.pt')",
        "save('tokenizer.json')",
        3,
        {"m.pt": "3", "tokenizer.json": "5"},
    ),
}


@pytest.mark.parametrize("form", ["function", "printing"])
@pytest.mark.parametrize("case", FILES)
def test_each_file_is_matched_to_its_step(box, form, case):
    body, after, step, expected = FILES[case]
    code = MIXED.format(body=body, after=after)
    job = Job(box, code) if form == "function" else program(box, code, "{trial.checkpoint_dir}")
    assert job.run()[0]["checkpoint_step"] == step
    folder = best(job)[1]
    assert {name: (folder / name).read_text() for name in expected} == expected and job.done.stderr == ""


def test_files_that_follow_the_report_of_tracked_objects_get_a_warning(box):
    code = MIXED.format(body="hpod.current_trial().track(state={}); report(loss); save('m.pt')", after="pass")
    job = Job(box, code)
    job.run()
    assert "Write them before calling report" in job.done.stderr


def test_a_scripts_function_that_saves_beside_the_script_gets_a_warning(box):
    box.write(
        "tune.py",
        """
        import pathlib, hpod
        MODEL = pathlib.Path(__file__).parent / "model.pt"
        hpod.run(lambda config: MODEL.write_text("weights"), minimize="loss", trials=1, cpu=True)
        """,
    )
    assert "model.pt, which any other trial may overwrite" in box.python("tune.py").stderr
