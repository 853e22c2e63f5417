"""A trial ends as its code ends, and one that hpod ends says so."""

import pytest

from tests.harness import wait_for
from tests.job import Job
from tests.runtime.programs import program

pytestmark = pytest.mark.slow


def files(job):
    job.box.hpod("export", job.name, job.box.folder / "export")
    return {each.name: each.read_text() for each in job.box.folder.glob("export/trial_00000/files/*")}


def test_a_function_whose_loop_ends_at_max_steps_saves_and_tests(box):
    code = """
    def train(config, trial):
        for epoch in (1, 2, 3):
            trial.report(train_loss=epoch)
            trial.report(loss=1 / epoch)
        (trial.dir / "model").write_text("weights")
        trial.report(loss=0.5, train_loss=9, test=0.7)
        return {"speed": 2}
    """
    job = Job(box, code, max_steps=3)
    (trial,) = job.run()
    assert (trial["state"], trial["step"], trial["cut_short"], trial["caveats"]) == (
        "completed",
        3,
        False,
        [],
    )
    assert trial["last"] == {"loss": 0.5, "train_loss": 9, "test": 0.7, "speed": 2}
    assert files(job) == {"model": "weights"}


TRAINS_ON = """
def train(config=None):
    for epoch in range(1, 1000):
        for name, value in (("train_loss", epoch), ("loss", 1 / epoch), ("accuracy", epoch)):
            {report}
        time.sleep(0.05)
if __name__ == "__main__":
    train()
"""
PATTERNS = {name: name + "={float}" for name in ("train_loss", "loss", "accuracy")}


@pytest.mark.parametrize("form", ["function", "printing", "reporting"])
def test_code_that_trains_on_is_cut_short_and_nothing_of_the_further_step_counts(box, form):
    code = TRAINS_ON.format(
        report='print(f"{name}={value}")' if form == "printing" else "hpod.report({name: value})"
    )
    if form == "function":
        job = Job(box, code, max_steps=4)
    else:
        job = program(box, code, max_steps=4, metrics=PATTERNS if form == "printing" else None)
    (trial,) = job.run()
    assert (trial["step"], trial["last"]) == (4, {"train_loss": 4, "loss": 0.25, "accuracy": 4})
    assert trial["cut_short"] and "cut it short at max_steps (4)" in trial["reason"]
    assert "completed (cut short)" in job.done.stdout and "did not run to the end" in job.done.stdout
    assert "warning" not in job.done.stderr


def test_a_program_finishes_a_slow_save_its_test_and_its_exit_handler(box):
    code = """
    import atexit
    folder = Path(sys.argv[1])
    atexit.register((folder / "closed").write_text, "yes")
    for epoch, accuracy in enumerate([0.5, 0.7, 0.9], 1):
        print(f"epoch {epoch} loss={1 - accuracy:.1f}")
        print(f"epoch {epoch} accuracy={accuracy}")
    time.sleep(4)
    (folder / "model").write_text("whole")
    print("test=0.88")
    """
    metrics = {name: name + "={float}" for name in ("loss", "accuracy", "test")}
    job = program(box, code, "{trial.dir}", metrics=metrics, max_steps=3, maximize="accuracy")
    (trial,) = job.run()
    assert (trial["state"], trial["cut_short"]) == ("completed", False)
    assert (trial["scores"], trial["last"]["test"]) == ({"loss": 0.1, "accuracy": 0.9}, 0.88)
    assert files(job) == {"model": "whole", "closed": "yes"}


@pytest.mark.parametrize("form", ["function", "printing"])
def test_code_that_falls_silent_after_its_last_step_is_ended_when_its_grace_is_over(box, form):
    if form == "function":
        job = Job(box, "def train(config):\n    hpod.report(loss=1)\n    gate()", max_steps=1, grace="1s")
    else:
        job = program(box, "print('loss=1')\ngate()", max_steps=1, grace="1s")
    (trial,) = job.run()
    assert (trial["state"], trial["score"], trial["cut_short"]) == ("stopped", 1, True)
    assert "grace of 1s" in trial["reason"] and "Raise `grace`" in job.done.stderr


def test_output_keeps_the_grace_from_running_out(box):
    code = "print('loss=1')\nfor batch in range(50):\n    print('testing')\n    time.sleep(0.1)"
    assert program(box, code, max_steps=1, grace="3s").run()[0]["state"] == "completed"


def test_an_error_after_the_last_step_fails_the_trial(box):
    job = program(box, "print('loss=1')\nraise OSError('disk')", max_steps=1, retries=0)
    assert "OSError: disk (this came after max_steps" in job.run(code=1)[0]["reason"]


def test_the_end_of_a_budget_lets_a_trial_finish_its_save(box):
    code = """
    def train(config, trial):
        for epoch in (1, 2):
            trial.report(loss=1)
        time.sleep(3)
        trial.report(test=5)
    """
    (trial,) = Job(box, code, max_steps=2, step_budget=2).run()
    assert (trial["state"], trial["last"]["test"]) == ("completed", 5)


def test_a_printed_step_sets_the_step(box):
    code = """
    length = int(sys.argv[1])
    for done in range(length, 1001, length):
        print(f"global_step={done:,}, loss={1000 * length:,.1f}")
    """
    metrics = {"loss": "loss={float}", "step": "global_step={int}"}
    job = program(box, code, "{n}", metrics=metrics, max_steps=1000, space={"n": "grid([10, 200])"}, trials=2)
    assert [(each["step"], each["score"]) for each in job.run()] == [(1000, 10_000), (1000, 200_000)]


def test_an_echoed_line_uses_up_no_step(box):
    code = """
    for epoch in range(1, 7):
        print(f"epoch {epoch} loss={7 - epoch}")
        print(f"new best loss={7 - epoch}")
    """
    job = program(box, code, max_steps=6)
    (trial,) = job.run()
    assert (trial["score"], trial["score_step"], trial["cut_short"]) == (1, 6, False)
    assert job.done.stderr == ""


def test_a_pattern_that_misses_fails_the_trial_with_the_nearest_line(box):
    job = program(box, "print('starting')\nprint('loss: 0.53')", retries=0)
    assert (
        "'loss={float}' of loss matched no line. The nearest is 'loss: 0.53'" in job.run(code=1)[0]["reason"]
    )


def test_a_warning_comes_while_the_first_trial_runs_and_only_once(box):
    job = program(
        box,
        "print('train loss=1')\nprint('val loss=2')\ngate()\nprint(sys.argv)",
        "{x}",
        trials=2,
        space={"x": "uniform(0, 1)"},
    )
    job.submit().worker()
    wait_for(lambda: job.status()["warnings"], "the warning")
    job.open_gate()
    job.wait()
    assert job.done.stderr.count("two kinds of line") == 1


@pytest.mark.parametrize("report", ["print(f'loss={loss}')", "hpod.report(loss=loss)"])
def test_a_value_that_the_program_reads_differently_ends_the_search_at_that_trial(box, report):
    code = f"""
    import argparse
    parser = argparse.ArgumentParser()
    parser.add_argument("--augment", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--x")
    loss = int(parser.parse_args().augment)
    {report}
    """
    keys = {"space": {"augment": [False], "x": "uniform(0, 1)"}, "trials": 9, "max_concurrent": 1}
    job = program(box, code, "{args}", **keys | ({} if "print" in report else {"metrics": None}))
    first, *others = job.run(code=1)
    assert (first["state"], len(first["attempts"])) == ("failed", 1)
    assert not any(each["attempts"] for each in others)
    assert "booleans" in job.done.stderr and "augment" in job.done.stderr
