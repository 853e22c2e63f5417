"""`baseline`: the user's own setting."""

import pytest

from hpod.model.errors import InputError
from hpod.model.states import TrialState
from hpod.spec.loading import load_mapping
from hpod.testing.simulator import Simulation

SEARCH = {"minimize": "loss", "space": {"x": "uniform(0, 1)"}, "seed": 0}


def curve(config):
    return [config["x"] + 1 / step for step in range(1, 17)], 1.0


def trials_of(workers=4, **keys):
    simulation = Simulation(SEARCH | keys, curve, workers)
    simulation.run(until=10)
    simulation.restart()
    simulation.run()
    return simulation.engine.state.trials


@pytest.mark.parametrize("scheduler", ["auto", "asha", "median", "hyperband"])
def test_it_runs_first_once_and_in_full_though_it_lies_outside(scheduler):
    def slow_baseline(config):
        return curve(config)[0], 20.0 if config["x"] == 5 else 1.0

    keys = {"baseline": {"x": 5}, "initial": {"x": 0.5}, "trials": 40, "max_steps": 16}
    simulation = Simulation(SEARCH | keys | {"scheduler": scheduler}, slow_baseline)
    simulation.run(until=10)
    simulation.restart()
    simulation.run()
    first, second, *others = simulation.engine.state.trials
    assert (first.params, first.baseline, first.state) == ({"x": 5.0}, True, TrialState.COMPLETED)
    assert first.progress.step == 16
    assert second.params == {"x": 0.5}
    assert not any(each.baseline for each in (second, *others))
    assert any(each.state is TrialState.STOPPED for each in others)


def test_it_stands_for_an_equal_initial_configuration():
    trials = trials_of(baseline={"x": 0.5}, initial=[{"x": 0.5}, {"x": 0.25}], trials=4)
    tried = [each.params["x"] for each in trials]
    assert tried[:2] == [0.5, 0.25]
    assert tried.count(0.5) == 1


def test_it_joins_confirm():
    trials = trials_of(baseline={"x": 5}, trials=6, confirm={"top": 2, "seeds": 3})
    confirming = [each for each in trials if each.confirming]
    assert len(confirming) == 9
    assert [each.params for each in confirming if each.baseline] == [{"x": 5.0}] * 3


@pytest.mark.parametrize(("value", "total"), [(9, 4), (2, 3)])
@pytest.mark.parametrize("prior", ["grid([1, 2, 3])", [1, 2, 3]])
def test_no_point_of_a_finite_space_is_left_out_for_it(prior, value, total):
    trials = trials_of(space={"x": prior}, baseline={"x": value})
    assert {each.params["x"] for each in trials} == {1, 2, 3, value}
    assert len(trials) == total


def test_it_may_change_a_constant_and_takes_what_it_lacks_from_config():
    first = trials_of(config={"x": 0.25, "epochs": 3}, baseline={"epochs": 7}, max_steps="epochs", trials=9)[
        0
    ]
    assert (first.params, first.progress.step) == ({"x": 0.25, "epochs": 7}, 7)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"baseline": {"x": 1, "xx": 2}}, "baseline.xx: is not a parameter. Did you mean x"),
        ({"baseline": {"x": "big"}}, "baseline.x: expected a number"),
        ({"baseline": {}}, "lacks x"),
        ({"baseline": {"x": 3}, "constraints": "x < 2"}, "breaks the constraint"),
    ],
)
def test_a_mistake_is_named(keys, words):
    with pytest.raises(InputError, match=words):
        load_mapping(SEARCH | keys, needs_code=False)
