"""The score is the one that the user means."""

import json

import pytest

from hpod.runtime.checkpoint import portable
from tests.job import Job
from tests.runtime.programs import best, program

pytestmark = pytest.mark.slow

FOLDS = """
ENDS = {{"lucky": [0.1, 0.9, 0.8], "sound": [0.3, 0.3, 0.3]}}

def train(config, trial):
    ends = ENDS[config["model"]]
    for end in ends:
        for epoch in {epochs}:
            trial.report(loss=end + (4 - epoch) / 10, step={step})
    return {result}
"""
MODELS = {"space": {"model": "grid([lucky, sound])"}, "trials": 2}


def folds(box, epochs="range(1, 5)", step="epoch", result="sum(ends) / 3", **keys):
    return Job(box, FOLDS.format(epochs=epochs, step=step, result=result), **MODELS | keys)


@pytest.mark.parametrize(
    "form",
    [{}, {"max_steps": 4, "score": "last"}, {"max_steps": 4, "epochs": "trial.steps()", "step": None}],
    ids=["steps begin again", "with max_steps", "a loop for each fold"],
)
def test_the_returned_mean_of_folds_is_the_score(box, form):
    job = folds(box, **form)
    assert [each["score"] for each in job.run()] == pytest.approx([0.6, 0.3])
    assert len(job.steps()) == 13
    assert box.json("best", job.name)["params"] == {"model": "sound"} and job.done.stderr == ""


@pytest.mark.parametrize(
    "form", [{}, {"max_steps": 4}, {"max_steps": 4, "epochs": "trial.steps()", "step": None}], ids=str
)
def test_so_is_a_mean_that_is_reported_after_the_folds(box, form):
    job = folds(box, result="trial.report(loss=sum(ends) / 3)", **form)
    assert [each["score"] for each in job.run()] == pytest.approx([0.6, 0.3]) and job.done.stderr == ""


def test_a_trial_that_was_stopped_in_its_first_fold_does_not_beat_a_mean(box):
    code = """
    def train(config, trial):
        for fold in range(2):
            for epoch in trial.steps():
                trial.report(loss=trial.number + 10 * fold)
        return trial.number + 5
    """
    job = Job(box, code, max_steps=9, trials=4, scheduler="asha")
    assert job.run()[-1]["state"] == "stopped"
    assert box.json("best", job.name)["number"] == 0


@pytest.mark.parametrize(
    ("form", "advice"),
    [({"result": None}, "return the mean of the folds"), ({"step": None}, "set `score: last`")],
)
def test_folds_that_cannot_be_scored_rightly_get_a_warning(box, form, advice):
    job = folds(box, **form)
    job.run()
    assert job.done.stderr.count(advice) == 1


def test_returning_the_last_or_the_best_report_again_is_no_cause_for_a_warning(box):
    code = """
    def train(config, trial):
        for loss in (3, 1, 2):
            trial.report(loss=loss)
        return 1 + trial.number
    """
    job = Job(box, code, trials=2)
    assert [each["score"] for each in job.run()] == [1, 1] and job.done.stderr == ""


@pytest.mark.parametrize("score", ["last", {"mean_of_last": 2}])
def test_a_trial_that_diverges_has_no_last_value(box, score):
    code = """
    def train(config, trial):
        for loss in [0.6, 0.3, 0.3] if trial.number else [0.5, 0.1, float("nan")]:
            trial.report(loss=loss)
    """
    job = Job(box, code, trials=2, score=score)
    assert [each["score"] for each in job.run()] == [None, 0.3]
    assert "its last loss was nan, so it has no score" in job.done.stdout


def test_an_early_last_value_ranks_behind_finished_trials(box):
    code = """
    def train(config, trial):
        for step in trial.steps():
            trial.report(loss=config["x"] + abs(step - 4) / 10)
    """
    initial = [{"x": each / 10} for each in (1, 2, 3, 4)]
    job = Job(
        box, code, trials=4, max_steps=16, score="last", scheduler="asha", initial=initial, max_concurrent=1
    )
    trials = job.run()
    assert trials[1]["state"] == "stopped" and trials[1]["score"] < trials[0]["score"]
    assert box.json("best", job.name)["number"] == 0
    assert box.json("trials", job.name, "--sort", "score", "--limit", 1)[0]["number"] == 0


def test_limits_on_steps_that_an_objective_at_the_end_escapes_get_a_warning(box):
    code = """
    def train(config, trial):
        for epoch in range(20):
            trial.report(train_loss=1, epoch=epoch)
        return {"loss": 1}
    """
    job = Job(box, code, max_steps=5, step_budget=15, trials=2)
    job.run()
    assert job.done.stderr.count("max_steps and step_budget cannot cap it") == 1


def test_a_quiet_run_still_warns(box):
    box.write(
        "tune.py",
        """
        import hpod
        def train(config, trial):
            trial.report(loss=1)
            return 2
        hpod.run(train, minimize="loss", trials=1, quiet=True, cpu=True)
        """,
    )
    assert "HpodWarning: The function reports loss and then returns" in box.python("tune.py").stderr


def test_a_constraint_is_judged_on_the_scoring_step_whichever_line_comes_first(box):
    code = """
    def train(config, trial):
        for before, loss, after in [(1, 2, 1), (0, 1, 0), (1, 3, 1)]:
            trial.report(before=before)
            trial.report(loss=loss)
            trial.report(after=after)
    """
    assert Job(box, code, constraints=["before + after == 0"]).run()[0]["feasible"]


def test_a_program_that_prints_its_objective_only_at_the_end_gets_that_warning_too(box):
    job = program(box, "print('loss=1')", max_steps=5)
    job.run()
    assert "max_steps cannot cap it" in job.done.stderr


def test_a_second_phase_that_counts_its_steps_afresh_keeps_its_best_weights(box):
    code = """
    def train(config, trial):
        state = {}
        trial.track(state=state)
        for phase, losses in enumerate([(5, 4), (1, 2)]):
            for step, state["loss"] in enumerate(losses, 1):
                trial.report(loss=state["loss"], step=step)
    """
    job = Job(box, code)
    job.run()
    assert portable.read(best(job)[1] / "state.msgpack") == {"loss": 1}


@pytest.mark.parametrize("seeding", ["np.random.seed(7)", "pass"])
def test_a_scripts_trials_share_the_split_that_a_module_draws_and_draw_the_rest_apart(box, seeding):
    box.write("split.py", "import numpy\nFIRST = numpy.random.permutation(10**4)[:1]")
    box.write(
        "tune.py",
        f"""
        import json, numpy as np, hpod
        {seeding}
        import split
        def train(config):
            return {{"loss": split.FIRST[0], "drawn": np.random.rand()}}
        trials = hpod.run(train, space={{"x": "grid([1, 2])"}}, minimize="loss", cpu=True).trials
        print(json.dumps([int(split.FIRST[0]), *(each.last for each in trials)]))
        """,
    )
    by_hand, first, second = json.loads(box.python("tune.py").stdout)
    assert first["loss"] == second["loss"] and first["drawn"] != second["drawn"]
    assert seeding == "pass" or first["loss"] == by_hand
