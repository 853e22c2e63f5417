"""What each scheduler stops, why, and that it pays."""

import itertools
import math
import random
import re
import statistics

import pytest

from hpod.model.errors import HpodError
from hpod.model.plugins import Problem, Result, TrialView
from hpod.model.progress import Objective
from hpod.model.states import TrialState
from hpod.search.pbt import Pbt
from hpod.spec.space import Space
from hpod.testing import simulate

LINE = {"x": "uniform(0, 1)"}
PLANE = {"x": "uniform(0, 1)", "y": "uniform(0, 1)"}
STEPS = range(1, 28)


def parallel(config):
    return [config["x"] + config.get("y", 0) + 1 / step for step in STEPS], 1.0


def given(*values):
    return {"space": LINE, "initial": [{"x": each} for each in values], "trials": len(values), "workers": 1}


def test_a_loser_stops_exactly_at_its_rung_and_is_told_why(search):
    def curve(config):
        return [1 - config["x"] - 1 / step for step in STEPS], 0.001

    trials = search(
        curve, maximize="gain", max_steps=27, min_steps=2, scheduler="asha", **given(0.25, 0.75)
    ).trials
    assert [(each.state, each.progress.step) for each in trials] == [("completed", 27), ("stopped", 2)]
    assert trials[1].reason == "at rung 2 its gain was -0.25 and the threshold 0.25 (place 2 of 2)"


@pytest.mark.parametrize("scheduler", ["auto", "asha", "hyperband", "median"])
def test_every_stop_gives_rung_value_and_threshold(search, scheduler):
    trials = search(
        parallel, space=LINE, trials=120, max_steps=27, scheduler=scheduler, searcher="random"
    ).trials
    stopped = [each for each in trials if each.state is TrialState.STOPPED]
    assert len(stopped) > 40
    for trial in stopped:
        rung, value = re.match(r"at rung (\d+) its loss was ([\d.]+)\b.*threshold", trial.reason).groups()
        assert int(rung) == trial.progress.step
        assert float(value) == pytest.approx(trial.progress.scores["loss"], rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("scheduler", ["auto", "asha", "hyperband", "median"])
def test_early_stopping_beats_plain_random_search_on_the_same_steps(search, scheduler):
    def regret(name):
        keys = {"space": PLANE, "max_steps": 27, "step_budget": 405, "searcher": "random", "scheduler": name}
        return statistics.mean(
            search(parallel, seed=seed, **keys).standing.best_score - 1 / 27 for seed in range(6)
        )

    assert regret(scheduler) < 0.8 * regret("none")


@pytest.mark.parametrize("scheduler", ["auto", "asha", "median"])
def test_trials_that_diverge_are_not_all_run_in_full(search, scheduler):
    trials = search(
        lambda _: ([math.nan] * 27, 1), space=LINE, trials=30, max_steps=27, scheduler=scheduler
    ).trials
    assert sum(each.state is TrialState.COMPLETED for each in trials) <= 5


def test_hyperband_judges_its_brackets_from_different_rungs(search):
    keys = {"space": LINE, "trials": 90, "max_steps": 27, "searcher": "random"}

    def worst_stops(scheduler):
        trials = search(parallel, scheduler=scheduler, **keys).trials
        return {each.progress.step for each in trials[30:] if each.params["x"] > 0.6}

    assert worst_stops("asha") == {1}
    assert worst_stops("hyperband") == {1, 3, 9}


def test_median_waits_for_enough_trials(search):
    keys = given(0.1, 0.2, 0.3, 0.4, 0.15)
    trials = search(parallel, max_steps=27, scheduler={"name": "median", "min_trials": 4}, **keys).trials
    assert [each.progress.step for each in trials] == [27, 27, 27, 1, 27]


def test_auto_stops_a_good_start_that_has_flattened_and_keeps_a_poor_one_that_improves(search):
    def curve(config):
        start, gain = {0.1: (1.0, 0.15), 0.2: (0.9, 0.0), 0.3: (1.4, 0.5)}.get(config["x"], (1.2, 0.0))
        return [start - gain * math.log(step) for step in STEPS], 1.0

    keys = given(0.1, 0.7, 0.2, 0.7, 0.7, 0.7, 0.7, 0.3) | {"trials": "unlimited", "step_budget": 70}
    trials = search(curve, max_steps=27, **keys).trials
    assert (trials[2].state, trials[2].progress.step) == ("stopped", 2)
    assert trials[2].reason.startswith("at rung 2 its loss was 0.9 and the threshold ")
    assert ". At its pace it would reach 0.9 at best, and trial 0 already has " in trials[2].reason
    assert trials[7].state is TrialState.COMPLETED


def test_auto_allows_for_a_late_drop_that_every_trial_has(search):
    def curve(config):
        return [config["x"] + (step < 22) for step in STEPS], 1.0

    state = search(curve, space=LINE, max_steps=27, step_budget=600)
    assert state.standing.best_score < 0.01


@pytest.mark.slow
def test_auto_finds_slow_starters(search):
    def curve(config):
        # The best in the end is the worst over the first three steps.
        slow = config["x"]
        return [1 - slow + 0.2 * config["y"] + 2 * slow * math.exp(-step / 4) for step in STEPS], 1.0

    def regret(**keys):
        keys |= {"space": PLANE, "max_steps": 27, "step_budget": 540}
        return statistics.mean(search(curve, seed=seed, **keys).standing.best_score for seed in range(12))

    assert (
        regret() < regret(searcher="random", scheduler="none") < regret(searcher="random", scheduler="asha")
    )


def test_auto_loses_little_to_full_training_with_twenty_noisy_trials(search):
    def outcome(seed, scheduler):
        def curve(config):
            noise = random.Random(config["x"])
            return [config["x"] + (0.5 + config["y"]) / step + noise.gauss(0, 0.02) for step in STEPS], 1.0

        keys = {"space": PLANE, "max_steps": 27, "searcher": "random", "scheduler": scheduler}
        standing = search(curve, seed=seed, **keys).standing
        return standing.best_score, standing.steps

    early, full = ([outcome(seed, each) for seed in range(8)] for each in ("auto", "none"))
    assert statistics.mean(a[0] - b[0] for a, b in zip(early, full, strict=True)) < 0.01
    assert sum(each[1] for each in early) < 0.7 * sum(each[1] for each in full)


POPULATION = {"space": {"x": "uniform(0, 1)", "y": "uniform(0, 1)"}, "trials": 8, "max_steps": 27}


@pytest.mark.parametrize("workers", [1, 3, 8])
def test_pbt_varies_only_what_it_may_and_records_the_lineage(search, workers):
    scheduler = {"name": "pbt", "interval": 3, "mutate": ["x"]}
    trials = search(parallel, workers, scheduler=scheduler, **POPULATION).trials
    assert [(each.state, each.progress.step) for each in trials] == [("completed", 27)] * 8
    changed = [each for each in trials if each.schedule]
    assert len(changed) >= 2
    for trial in changed:
        assert trial.schedule[0].step == 0 and trial.schedule[-1].params == trial.params
        for before, after in itertools.pairwise(trial.schedule):
            assert after.step > before.step and after.step % 3 == 0 and after.parent is not None
            assert after.params["y"] == before.params["y"] and after.params["x"] != before.params["x"]


def test_pbt_beats_the_same_population_left_alone(search):
    def best(scheduler):
        keys = {"searcher": "random", "scheduler": scheduler, **POPULATION}
        return statistics.mean(search(parallel, seed=seed, **keys).standing.best_score for seed in range(5))

    assert best("pbt") < best("none") / 2


def test_pbt_keeps_to_constraints(search):
    trials = search(parallel, scheduler="pbt", constraints=["x + y > 0.5"], **POPULATION).trials
    tried = [change.params for each in trials for change in each.schedule]
    assert tried and all(each["x"] + each["y"] > 0.5 for each in tried)


def test_pbt_loses_no_step_to_its_pauses():
    reports = simulate({**POPULATION, "minimize": "loss", "scheduler": "pbt", "seed": 1}, parallel, workers=3)
    assert sorted((number, step) for _, number, step, _ in reports) == list(
        itertools.product(range(8), STEPS)
    )


def test_pbt_says_so_when_trials_save_nothing():
    pbt = Pbt(interval=1)
    pbt.setup(Problem(Space.from_dict(LINE), (Objective("loss"),), 0, trials=2, max_steps=4), ())
    for number in range(2):
        trial = TrialView(number, {"x": 0.5}, step=1)
        pbt.on_result(trial, Result(1, {}, number, rung=1))
        pbt.on_pause(trial)
    with pytest.raises(HpodError, match=r"call trial\.track"):
        pbt.on_free_worker(can_start=False)


def test_pbt_waits_for_a_trial_that_has_not_reported_yet(search):
    def curve(config):
        return [config["x"]] * 4, 1.0 if config["x"] == 0.9 else 10.0

    initial = [{"x": 0.9, "y": 0.5}, {"x": 0.1, "y": 0.5}]
    keys = {"space": PLANE, "initial": initial, "trials": 2, "max_steps": 4}
    state = search(curve, scheduler={"name": "pbt", "interval": 2}, **keys)
    assert [each.parent for each in state.trials[0].schedule] == [None, 1]
