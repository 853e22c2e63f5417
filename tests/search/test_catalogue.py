"""Names, options and the plan."""

import subprocess
import sys

import optuna
import pytest

from hpod.model.errors import HpodWarning, InputError
from hpod.search import catalogue
from hpod.search.halving import Median
from hpod.search.sampling import RandomSearcher
from hpod.spec.loading import load_mapping

LINE = {"x": "uniform(0, 1)"}


def settings(**keys):
    return load_mapping({"minimize": "loss", "space": LINE, "seed": 1, **keys}, needs_code=False)


@pytest.mark.parametrize(
    ("keys", "ending"),
    [
        ({"max_steps": 243, "scheduler": "asha"}, "steps 1, 3, 9, 27, 81"),
        ({"max_steps": 244, "scheduler": "hyperband"}, "steps 1, 3, 9, 27, 81, 243"),
        ({"max_steps": 1001, "scheduler": {"name": "asha", "factor": 10}}, "steps 1, 10, 100, 1000"),
        ({"max_steps": 100, "min_steps": 5, "trials": 500}, "steps 5, 10, 20, 40"),
        ({"max_steps": 27}, "steps 2, 4, 8, 16"),
        ({"max_steps": 5000}, "steps 512, 1024, 2048"),
        ({"scheduler": "asha"}, "531441, 1594323, ..."),
        ({}, "no early stopping, because max_steps is not set"),
        ({"max_steps": 1}, "too few steps after min_steps"),
        ({"max_steps": 9, "space": {"x": "grid([1, 2])"}}, "because a grid is run in full"),
        ({"max_steps": 9, "maximize": "speed"}, "because there are several objectives"),
        ({"max_steps": 9, "scheduler": {"name": "pbt", "interval": 4}}, "copy a leader and vary x"),
    ],
)
def test_the_plan_gives_the_rungs_or_why_there_are_none(keys, ending):
    assert catalogue.describe_scheduler(settings(**keys)).endswith(ending)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"searcher": "tpee"}, "searcher: There is no searcher named 'tpee'. Did you mean tpe?"),
        ({"scheduler": "ahsa"}, "Choose from asha, auto"),
        ({"scheduler": {"name": "asha", "factr": 2}}, "scheduler.factr: asha has no such option. Did you"),
        ({"scheduler": {"name": "asha", "factor": 1}}, "scheduler.factor: must be a number of at least 1.1"),
        ({"searcher": {"name": "gp", "startup": "ten"}}, "searcher.startup: must be a whole number"),
        ({"searcher": "optuna"}, "missing a required argument: 'sampler'"),
        ({"searcher": {"name": "optuna", "sampler": "TpeSampler"}}, "Did you mean"),
        ({"scheduler": "pbt"}, "pbt needs max_steps"),
        ({"scheduler": {"name": "pbt", "mutate": ["y"]}, "max_steps": 9}, "y is not a parameter"),
    ],
)
def test_a_wrong_name_or_option_is_explained(keys, message):
    with pytest.raises(InputError) as raised:
        catalogue.describe_searcher(settings(**keys))
        catalogue.describe_scheduler(settings(**keys))
    assert message in str(raised.value)


def test_the_plan_does_not_import_a_users_module():
    plugin = {"name": "absent.module:Search", "depth": 2}
    assert catalogue.describe_searcher(settings(searcher=plugin)) == "absent.module:Search(depth=2)"


def test_something_that_is_no_plug_in_is_refused():
    with pytest.raises(InputError, match=r"a Counter is no hpod\.Searcher"):
        catalogue.make_searcher(settings(searcher="collections:Counter"))


def test_a_taken_name_warns_and_stays_unless_overridden(monkeypatch):
    monkeypatch.setattr(catalogue.searchers, "_registered", {})
    monkeypatch.setattr(catalogue.schedulers, "_registered", {})
    with pytest.warns(HpodWarning, match="override=True"):
        catalogue.register_hpo("TPE", RandomSearcher)
    assert not isinstance(catalogue.make_searcher(settings(searcher="tpe")), RandomSearcher)
    catalogue.register_hpo("tpe", RandomSearcher, override=True)
    catalogue.register_scheduler("auto", Median, override=True)
    assert isinstance(catalogue.make_searcher(settings(searcher="tpe")), RandomSearcher)
    assert isinstance(catalogue.make_scheduler(settings()), Median)


@pytest.mark.parametrize(
    "searcher",
    [
        "optuna.samplers:RandomSampler",
        {"name": "optuna.samplers:TPESampler", "n_startup_trials": 2},
        {"name": "optuna", "sampler": "QMCSampler", "scramble": True},
        optuna.samplers.NSGAIIISampler(population_size=4),
    ],
)
def test_any_optuna_sampler_is_a_searcher(search, searcher, capfd):
    trials = search(lambda config: ([config["x"]], 1), space=LINE, searcher=searcher, trials=12).trials
    assert len({each.params["x"] for each in trials}) > 4 and len(trials) == 12
    assert capfd.readouterr().err == ""


def test_an_exhaustive_optuna_sampler_finishes_the_search(search):
    sampler = optuna.samplers.GridSampler({"x": [0.1, 0.5, 0.9]})
    state = search(lambda config: ([config["x"]], 1), workers=1, space=LINE, searcher=sampler)
    assert sorted(each.params["x"] for each in state.trials) == [0.1, 0.5, 0.9]
    assert state.standing.reason.endswith("has finished")


def test_the_defaults_first_trials_need_no_numpy():
    program = """
import sys
from hpod.testing import simulate
experiment = {"minimize": "loss", "space": {"x": "uniform(0, 1)"}, "max_steps": 9, "trials": 3}
assert simulate(experiment, lambda config: ([config["x"]] * 9, 1))
assert "numpy" not in sys.modules
simulate({**experiment, "trials": 12}, lambda config: ([config["x"]] * 9, 1))
assert "numpy" in sys.modules and not {"scipy", "optuna"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
