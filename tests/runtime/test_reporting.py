"""What training code may do, with a real supervisor and driver behind it."""

import pytest

from tests.job import PRELUDE, Job, outcomes

pytestmark = pytest.mark.slow

LOOP = "def train(config, trial):\n    for step in range(5000): trial.report({})"


@pytest.mark.parametrize(
    ("reported", "keys", "names"),
    [
        ("val_loss=1", {"minimize": "val/loss"}, ["val/loss", "val_loss"]),
        ("error=1", {"minimize": "val/loss"}, ["val/loss", "error"]),
        ("loss=1, accuracy=1", {"stop": {"f1": 2}, "max_steps": 3}, ["f1", "accuracy"]),
        ("loss=1, accuracy=1", {"stop": {"f1": 2}}, ["f1", "accuracy"]),
        ("loss=1, test={'a': 1}", {"stop": {"test": 2}}, ["test is a mapping", "test/a"]),
        ("loss=1, text='x' * 2**20", {}, ["1 MiB", "trial.dir"]),
        ("loss=1, **{f'at{step}': 1}", {"max_steps": 5000}, ["2000 different metrics"]),
        ("loss=1, ring=(ring := [], ring.append(ring))", {}, ["nested 32 deep"]),
        ("loss='high'", {}, ["loss", "one number"]),
        ("loss=1, model=object()", {}, ["model", "object"]),
    ],
)
def test_a_wrong_name_or_value_fails_the_trial_and_shows_both(box, reported, keys, names):
    (trial,) = Job(box, LOOP.format(reported), retries=0, **keys).run(code=1)
    assert trial["state"] == "failed"
    assert all(name in trial["reason"] for name in names), trial["reason"]


COUNTING = """
class Counting(hpod.Scheduler):
    def on_result(self, trial, result):
        note(heard="result", step=result.step)

    def on_end(self, trial):
        note(heard="end", state=trial.state.value)
"""


def counting(box):
    box.write("counting.py", PRELUDE.replace('os.environ["TEST_FOLDER"]', repr(str(box.folder))) + COUNTING)
    return "counting:Counting"


def test_a_stop_rule_on_a_nested_metric(box):
    code = LOOP.format("loss=1, test={'1': {'2': {'3': step}}}")
    job = Job(box, code, stop={"test/1/2/3": 20}, scheduler=counting(box))
    (trial,) = job.run()
    assert (trial["state"], trial["step"], trial["last"]["test"]) == (
        "completed",
        21,
        {"1": {"2": {"3": 20}}},
    )
    assert [each["step"] for each in job.notes(heard="result")] == list(range(1, 21))
    assert [each["state"] for each in job.notes(heard="end")] == ["completed"]


def test_the_last_report_of_a_function_that_just_returns_counts_once(box):
    job = Job(box, "def train(config):\n    for n in (3, 1, 2): hpod.report(loss=n)", scheduler=counting(box))
    (trial,) = job.run()
    assert (trial["step"], trial["score"], job.steps()) == (3, 1, [1, 2, 3])
    assert len(job.notes(heard="end")) == 1


def test_a_second_report_does_not_shorten_training_and_code_after_the_loop_runs(box):
    code = """
    def train(config, trial):
        for step in trial.steps():
            trial.report(train_loss=step)
            trial.report(loss=step)
            trial.report(speed=step)
        return {"test": 9}
    """
    job = Job(box, code, max_steps=4, score="last")
    (trial,) = job.run()
    assert (trial["step"], trial["score"]) == (4, 4)
    assert trial["last"] == {"train_loss": 4, "loss": 4, "speed": 4, "test": 9}


def test_a_loop_that_evaluates_now_and_then_or_only_at_its_end(box):
    code = """
    def train(config, trial):
        for step in trial.steps():
            if trial.number == 0 and step % 3 == 0:
                trial.report(loss=step)
        return 5 if trial.number else None
    """
    job = Job(box, code, max_steps=6, trials=2)
    job.run()
    assert (job.steps(0), job.steps(1)) == ([3, 6], [6])


def test_steps_in_the_scripts_own_unit_meet_max_steps_and_the_rungs(box):
    code = """
    def train(config, trial):
        for step in range(500, 100_000, 500):
            trial.report(loss=trial.number, step=step)
    """
    trials = Job(box, code, trials=6, max_steps=5000, min_steps=600, scheduler="asha").run()
    assert (trials[0]["state"], trials[0]["step"]) == ("completed", 5000)
    assert (trials[-1]["state"], trials[-1]["step"]) == ("stopped", 1000)


def test_a_stop_passes_through_except_exception_and_lands_on_its_rung(box):
    code = """
    def train(config, trial):
        try:
            for step in trial.steps():
                try:
                    trial.report(loss=trial.number)
                except Exception:
                    pass
        finally:
            note(number=trial.number, step=trial.step)
    """
    job = Job(box, code, trials=6, max_steps=243, scheduler="asha")
    assert job.run()[-1]["state"] == "stopped"
    assert job.notes(number=5)[0]["step"] == 1


def test_numpy_values_and_a_trials_own_facts(box):
    code = """
    import numpy
    def train(config, trial):
        note(seed=trial.seed, attempt=trial.attempt, draw=numpy.random.rand())
        assert hpod.current_trial() is trial
        assert (trial.device, trial.devices, trial.rank, trial.step) == ("cpu", [], 0, 0)
        if trial.attempt == 1:
            raise OSError("once")
        return {"loss": numpy.array([0.5], "float32"), "n": numpy.int64(3), "row": numpy.arange(2)}
    """
    job = Job(box, code)
    (trial,) = job.run()
    first, second = job.notes()
    assert (first["seed"], first["draw"], second["attempt"]) == (second["seed"], second["draw"], 2)
    assert trial["last"] == {"loss": 0.5, "n": 3, "row": [0, 1]}
    assert outcomes(trial) == ["error", "completed"]
    assert trial["attempts"][1]["cpu_seconds"] > 0 and trial["attempts"][1]["peak_memory_bytes"] > 1 << 20


def test_a_pool_of_processes_inside_a_trial_can_be_terminated(box):
    code = """
    import multiprocessing
    def train(config):
        with multiprocessing.Pool(2) as pool:
            pool.apply_async(time.sleep, [1000])
            return sum(pool.map(abs, [-1, -2]))
    """
    assert outcomes(Job(box, code).run()[0]) == ["completed"]


def test_outside_hpod_a_script_runs_alone(own):
    code = """
import sys, hpod
trial = hpod.current_trial()
trial.track(state={})
(trial.checkpoint_dir / "a").touch(), (trial.dir / "b").touch()
for step in trial.steps():
    hpod.report({"val": {"loss": 1}})
    if step == 3:
        break
print(step, trial.device, [name for name in ("pymongo", "numpy", "torch") if name in sys.modules])
"""
    assert own.python("-c", code).stdout == "3 cpu []\n"
    assert not list(own.project.iterdir()) and not own.home.exists()
