"""Finite, conditional and constrained spaces, and grids, under each searcher."""

from collections import Counter

import pytest

from hpod.model.errors import HpodError
from hpod.testing.simulator import Simulation

SEARCHERS = ["auto", "random", "grid", "qmc", "tpe", "gp", "nsga2"]
CONDITIONAL = {
    "optimizer": ["adam", "sgd"],
    "rate": [0.1, 0.01],
    "momentum": {"prior": [0.0, 0.5, 0.9], "when": 'optimizer == "sgd"'},
}


def flat(config):
    return [len(str(config)) % 7], 1.0


def points(state):
    return [tuple(each.params.items()) for each in state.trials]


@pytest.mark.parametrize("searcher", SEARCHERS)
def test_a_finite_space_runs_each_point_once_and_is_exhausted(search, searcher):
    space = {"a": "uniform(1, 4, discrete=True)", "b": ["x", "y", "z"]}
    state = search(flat, workers=8, space=space, trials=50, searcher=searcher)
    assert len(points(state)) == len(set(points(state))) == 12
    assert state.standing.reason == "the space is exhausted after 12 configurations"


@pytest.mark.parametrize("searcher", SEARCHERS)
def test_points_that_differ_only_in_an_inactive_parameter_are_one(search, searcher):
    state = search(flat, space=CONDITIONAL, trials=50, searcher=searcher)
    assert len(points(state)) == len(set(points(state))) == 8
    assert all(("momentum" in each.params) == (each.params["optimizer"] == "sgd") for each in state.trials)


@pytest.mark.parametrize("searcher", SEARCHERS)
def test_constraints_shrink_a_finite_space(search, searcher):
    state = search(flat, space=CONDITIONAL, trials=50, searcher=searcher, constraints=["momentum < 0.6"])
    assert len(set(points(state))) == 6
    assert "exhausted" in state.standing.reason


@pytest.mark.parametrize("prior", ["uniform(0, 1)", [0.1, 0.2], "grid([0.1, 0.2])"])
@pytest.mark.parametrize("searcher", ["auto", "tpe"])
def test_a_constraint_that_nothing_meets_is_reported(search, searcher, prior):
    with pytest.raises(HpodError, match=r"meets the constraints \(x > 2\)"):
        search(flat, space={"x": prior}, searcher=searcher, constraints=["x > 2"])


@pytest.mark.parametrize("searcher", ["auto", "grid", "tpe"])
def test_grid_axes_are_swept_again_with_fresh_draws(search, searcher):
    space = {"a": "grid([1, 2, 3])", "b": "grid([x, y])", "rate": "uniform(0, 1)"}
    trials = search(flat, space=space, trials=12, searcher=searcher).trials
    combinations = [(each.params["a"], each.params["b"]) for each in trials]
    assert len(set(combinations[:6])) == 6
    assert combinations[6:] == combinations[:6]
    assert len({each.params["rate"] for each in trials}) == 12


def test_a_grid_skips_what_was_tried_first_and_what_breaks_a_constraint(search):
    space = {"a": "grid([1, 2, 3, 4])", "rate": "uniform(0, 1)"}
    trials = search(flat, space=space, trials=6, initial=[{"a": 3}], constraints=["a != 2"]).trials
    assert [each.params["a"] for each in trials] == [3, 1, 4, 1, 3, 4]


def test_a_grid_goes_on_where_it_was_under_a_new_driver():
    experiment = {"space": {"a": "grid([1, 2, 3])", "rate": "uniform(0, 1)"}, "trials": 9, "minimize": "loss"}
    simulation = Simulation(experiment, flat, workers=1)
    simulation.run(until=2)
    simulation.restart()
    simulation.run()
    assert [each.params["a"] for each in simulation.engine.state.trials] == [1, 2, 3] * 3


@pytest.mark.parametrize("searcher", ["random", "qmc"])
def test_trial_n_is_the_same_with_any_workers_and_across_restarts(search, searcher):
    keys = {"space": {"x": "uniform(0, 1)", **CONDITIONAL}, "trials": 20, "searcher": searcher, "seed": 5}
    simulation = Simulation({**keys, "minimize": "loss"}, flat, workers=1)
    simulation.run(until=7)
    simulation.restart()
    simulation.run()
    assert points(simulation.engine.state) == points(search(flat, workers=8, **keys))


def test_qmc_fills_each_slice_once(search):
    trials = search(flat, space={"x": "uniform(0, 1)", "y": list("abcd")}, trials=16, searcher="qmc").trials
    assert sorted(int(each.params["x"] * 16) for each in trials) == list(range(16))
    assert set(Counter(each.params["y"] for each in trials).values()) == {4}


@pytest.mark.parametrize("searcher", ["auto", "tpe"])
def test_given_configurations_come_first_and_are_completed(search, searcher):
    space = {"x": "uniform(0, 1)", "y": "uniform(0, 1)"}
    trials = search(flat, space=space, searcher=searcher, initial=[{"x": 0.5, "y": 0.25}, {"x": 1}]).trials
    assert trials[0].params == {"x": 0.5, "y": 0.25}
    assert trials[1].params["x"] == 1.0 and 0 < trials[1].params["y"] < 1
    assert len(trials) == 20


@pytest.mark.parametrize("searcher", SEARCHERS)
def test_an_empty_space_runs_once(search, searcher):
    assert points(search(flat, space={}, searcher=searcher)) == [()]


def test_max_concurrent_caps_the_running_trials():
    experiment = {"space": {"x": "uniform(0, 1)"}, "minimize": "loss", "trials": 12, "max_concurrent": 3}
    reports = Simulation(experiment, flat, workers=8).run()
    assert set(Counter(seconds for seconds, *_ in reports).values()) == {3}
