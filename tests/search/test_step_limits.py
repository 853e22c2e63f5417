"""`max_steps` that names a parameter."""

import pytest

from hpod.model.errors import InputError
from hpod.model.states import TrialState
from hpod.search import catalogue
from hpod.spec.loading import load_mapping
from hpod.spec.settings import Settings
from tests.job import Job

SPACE = {"x": "uniform(0, 1)", "epochs": [3, 12, 6]}


def settings(**keys):
    return load_mapping({"minimize": "loss", "space": SPACE, "max_steps": "epochs", **keys}, needs_code=False)


def test_each_trial_ends_at_its_own_length(search):
    trials = search(lambda _: ([1.0] * 50, 1), space=SPACE, max_steps="epochs", scheduler="none").trials
    assert {each.params["epochs"] for each in trials} == {3, 6, 12}
    assert all(each.state is TrialState.COMPLETED for each in trials)
    assert all(each.progress.step == each.params["epochs"] for each in trials)


@pytest.mark.parametrize(
    ("keys", "longest"),
    [
        ({}, 12),
        ({"space": {"epochs": "loguniform(2, 40, discrete=True)"}}, 40),
        ({"space": {"fit": {"epochs": "grid([5, 2])"}}, "max_steps": "fit.epochs"}, 5),
        ({"space": {"x": [1]}, "config": {"epochs": 7}}, 7),
    ],
)
def test_it_survives_being_stored(keys, longest):
    stored = settings(**keys).to_dict()
    assert stored["max_steps"].endswith("epochs")
    assert Settings.from_dict(stored).max_steps == longest


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"max_steps": "epoch"}, "Did you mean epochs?"),
        ({"max_steps": "9"}, "Write a number without quotes"),
        ({"max_steps": "x"}, "must hold whole numbers"),
        ({"space": {"epochs": [0, 5]}}, "must hold whole numbers"),
        ({"space": {"a": [1, 2], "epochs": {"prior": [3], "when": "a == 1"}}}, "exists only in some trials"),
        ({"scheduler": "pbt"}, "pbt needs trials of one length"),
    ],
)
def test_a_name_that_gives_no_length_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        catalogue.describe_scheduler(settings(**keys))


@pytest.mark.slow
def test_real_trials_loop_to_their_own_length(box):
    code = """
        def train(config, trial):
            for step in trial.steps():
                trial.report(loss=1 / step)
    """
    trials = Job(box, code, space={"epochs": "grid([2, 5])"}, trials=2, max_steps="epochs").run()
    assert [(each["state"], each["step"]) for each in trials] == [("completed", 2), ("completed", 5)]
