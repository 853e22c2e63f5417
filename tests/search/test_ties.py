"""Trials that cannot be told apart yet."""

import random

import numpy as np
import pytest

from hpod.model.plugins import Problem, TrialView
from hpod.model.progress import Objective
from hpod.model.states import TrialState
from hpod.search.gp.encoding import Encoding
from hpod.search.gp.evidence import Evidence
from hpod.spec.space import Space

SPACE = {"x": "uniform(0.2, 1)"}
KEYS = {"space": SPACE, "maximize": "accuracy", "max_steps": 32, "trials": 40}
STOPPING = ["auto", "asha", "hyperband", "median"]


def late_riser(noise=0.0):
    """At chance for 8 steps, and then on its way to x."""

    def curve(config):
        draws = random.Random(config["x"])
        rise = [(config["x"] - 0.1) * max(0, step - 8) / 24 for step in range(1, 33)]
        return [0.1 + each + draws.uniform(-noise, noise) for each in rise], 1.0

    return curve


def stop_steps(state):
    return [each.progress.step for each in state.trials if each.state is TrialState.STOPPED]


@pytest.mark.slow
@pytest.mark.parametrize("scheduler", STOPPING)
@pytest.mark.parametrize(("workers", "trials", "noise"), [(1, 40, 0), (4, 120, 0), (4, 40, 1e-8)])
def test_nobody_is_stopped_on_the_plateau_and_the_best_wins(search, scheduler, workers, trials, noise):
    keys = KEYS | {"trials": trials, "searcher": "random", "scheduler": scheduler}
    state = search(late_riser(noise), workers, **keys)
    assert min(stop_steps(state)) > 8
    assert state.standing.best_score == pytest.approx(max(each.params["x"] for each in state.trials))


def test_the_search_does_not_linger_where_the_metric_is_flat(search):
    def cliff_peak_and_plateau(config):
        x = config["x"]
        return [0.3 if x < 0.4 else 0.98 if 0.5 < x < 0.53 else 0.96], 1.0

    keys = {"space": {"x": "uniform(0, 1)"}, "maximize": "accuracy", "trials": 40}
    bests = [search(cliff_peak_and_plateau, 1, **keys, seed=seed).standing.best_score for seed in range(8)]
    assert bests == [0.98] * 8


def test_auto_sees_through_noise_on_the_plateau(search):
    state = search(late_riser(noise=0.005), 1, searcher="random", **KEYS)
    assert min(stop_steps(state)) > 8
    assert state.standing.best_score > max(each.params["x"] for each in state.trials) - 0.01


@pytest.mark.parametrize("scheduler", STOPPING)
def test_the_rare_trial_that_leaves_the_plateau_is_found(search, scheduler):
    def curve(config):
        return late_riser()(config) if config["x"] == 0.95 else ([0.1] * 32, 1.0)

    initial = [{"x": 0.2 + each / 100} for each in range(39)] + [{"x": 0.95}]
    state = search(curve, scheduler=scheduler, initial=initial, **KEYS)
    assert state.standing.best_score == pytest.approx(0.95)


@pytest.mark.parametrize("scheduler", STOPPING)
def test_trials_that_stay_at_chance_while_others_learn_are_stopped(search, scheduler):
    def curve(config):
        return [0.1 + (config["x"] > 0.45) * config["x"] * step / 40 for step in range(1, 33)], 1.0

    trials = search(curve, searcher="random", scheduler=scheduler, **KEYS).trials
    assert {each.state for each in trials[15:] if each.params["x"] <= 0.45} == {TrialState.STOPPED}


def test_pbt_replaces_nobody_on_the_plateau(search):
    state = search(late_riser(noise=1e-8), scheduler={"name": "pbt", "interval": 4}, **KEYS | {"trials": 8})
    assert min(change.step for each in state.trials for change in each.schedule[1:]) == 12


def test_the_default_search_finds_the_top_beyond_a_plateau(search):
    assert search(late_riser(), **KEYS).standing.best_score > 0.99


def test_the_model_holds_no_plateau_against_a_running_trial():
    problem = Problem(Space.from_dict(SPACE), (Objective("loss"),), seed=0)
    evidence = Evidence(problem, Encoding(problem.space))
    evidence.update(
        [
            TrialView(0, {"x": 0.2}, TrialState.COMPLETED, 4, (0.8,), {1: 2.3, 2: 2.3}),
            TrialView(1, {"x": 0.6}, TrialState.COMPLETED, 4, (0.4,), {1: 2.3, 2: 2.3}),
            TrialView(2, {"x": 1.0}, TrialState.RUNNING, 2, (2.3,), {1: 2.3, 2: 2.3}),
        ]
    )
    assert evidence.sample(np.random.default_rng(0)).units[:, 0] == pytest.approx([0.5, 0])
    assert len(evidence.pending()) == 1
