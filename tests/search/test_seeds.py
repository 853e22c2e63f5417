"""`repeats` and `confirm`."""

import itertools
import math
import random
import statistics

import pytest

from hpod import Searcher
from hpod.model.states import ExperimentState
from hpod.results import caveats
from hpod.results.explaining.explanation import explain
from hpod.results.source import Overview, RevisionSummary

LINE = {"x": "uniform(0, 1)"}


class Listener(Searcher):
    def __init__(self):
        self.ends, self.history = [], []

    def suggest(self, number, trials):
        self.history = list(trials)
        return {"x": number / 10}

    def on_end(self, trial):
        self.ends.append((trial.number, trial.loss))


def test_the_searcher_sees_one_mean_and_the_record_each_run_and_the_spread(search):
    offsets, searcher = itertools.cycle([0, 1, 5]), Listener()
    keys = {"space": LINE, "trials": 4, "repeats": 3, "searcher": searcher}
    trials = search(lambda config: ([config["x"] + next(offsets)], 1.0), workers=1, **keys).trials
    means = [pytest.approx(2 + number / 10) for number in range(4)]
    assert searcher.ends == list(enumerate(means))
    assert [each.loss for each in searcher.history] == means[:3]
    assert [each.progress.scores["loss"] for each in trials[:3]] == [0, 1, 5]
    assert len(trials) == len({each.seed for each in trials}) == 12
    spread = trials[0].spread
    assert (spread.runs, spread.deviation) == (3, pytest.approx(statistics.stdev([0, 1, 5])))
    assert spread.interval == pytest.approx((-4.572, 8.572), abs=1e-3)


def test_the_best_is_chosen_by_the_mean_and_not_by_one_lucky_run(search):
    runs = {0.0: iter([0.0, 9.0]), 0.1: iter([2.0, 3.0])}
    keys = {"space": LINE, "trials": 2, "repeats": 2, "searcher": Listener()}
    state = search(lambda config: ([next(runs[config["x"]])], 1.0), **keys)
    assert (state.standing.best, state.standing.best_score) == (2, 2.5)


@pytest.mark.parametrize(("noise", "verdict"), [(0.001, "clearly ahead"), (5, "It is a tie")])
def test_confirm_reruns_the_leaders_in_full_and_says_whether_they_differ(search, noise, verdict):
    rng = random.Random(1)

    def curve(config):
        return [config["x"] + rng.gauss(0, noise)] * 9, 1.0

    keys = {"space": LINE, "trials": 6, "max_steps": 9, "scheduler": "asha", "searcher": Listener()}
    state = search(curve, confirm={"top": 2, "seeds": 4}, **keys)
    leaders = sorted(state.trials[:6], key=lambda each: each.progress.scores["loss"])[:2]
    extra = state.trials[6:]
    assert [each.params for each in extra] == [each.params for each in leaders for _ in range(4)]
    assert all(each.progress.step == 9 for each in extra)
    assert state.standing.best >= 6
    assert "On 4 fresh seeds" in state.standing.reason and "95% interval" in state.standing.reason
    assert verdict in state.standing.reason


def confirmed(search, curve):
    keys = {"space": LINE, "trials": 3, "searcher": Listener(), "confirm": {"top": 2, "seeds": 4}}
    state = search(curve, 1, **keys)
    revision = RevisionSummary(state.settings.to_dict(), "")
    found = explain(state.trials, Overview("", "x", ExperimentState.COMPLETED, "", 0, (revision,)))
    assert "clearly ahead" not in state.standing.reason and "more than noise" not in str(found)
    assert found.winner["runners_up"][0]["beyond_noise"] is None
    return state, found


def test_seeds_that_change_nothing_give_no_verdict_on_noise(search):
    state, found = confirmed(search, lambda config: ([config["x"]], 1.0))
    assert all("All its seeds gave the same score" in each for each in (state.standing.reason, str(found)))
    assert state.standing.reason.endswith("Its fresh runs are the trials 3, 4, 5, 6.")


def test_a_winner_that_diverged_on_some_seeds_is_said_to_have(search):
    scores = {0.0: iter([0.0, 0.001, math.nan, 0.002, math.nan])}
    noise = random.Random(0)

    def curve(config):
        return [next(scores[0.0]) if config["x"] == 0 else 1 + noise.random() / 100], 1.0

    state, found = confirmed(search, curve)
    assert all("2 of its 4 seeds failed or diverged" in each for each in (state.standing.reason, str(found)))
    [caveat] = caveats.of_trial(state.trials[state.standing.best], state.settings)
    assert caveat.endswith("failed or diverged on 2 of 4 seeds.")


def drawn_in_turn(*losses):
    """Each run gets the next loss, and reports it at each of its 4 steps."""
    left = iter(losses)
    return lambda config: ([next(left)] * 4, 1.0)


@pytest.mark.parametrize("workers", [1, 2, 3])
@pytest.mark.parametrize("score", ["best", "last"])
def test_one_lucky_seed_does_not_reach_the_target(search, workers, score):
    curve = drawn_in_turn(0.1, 0.9, 0.3, 0.1, *[0.8] * 16)
    keys = {"space": LINE, "repeats": 2, "trials": 10, "target": 0.25, "score": score, "max_steps": 4}
    state = search(curve, workers, scheduler="none", searcher="random", **keys)
    assert state.standing.reason == "the mean of the trials 2, 3 reached the target of 0.25"
    assert (state.standing.best, state.standing.best_score) == (3, pytest.approx(0.2))
    assert [each.state.value for each in state.trials[2:4]] == ["completed"] * 2


def test_a_winner_whose_other_seeds_a_budget_cut_off_is_said_to_be(search):
    keys = {"space": LINE, "repeats": 2, "step_budget": 12, "max_steps": 4}
    state = search(drawn_in_turn(0.5, 0.5, 0.1, 0.9), 1, scheduler="none", **keys)
    [caveat] = caveats.of_trial(state.trials[state.standing.best], state.settings)
    assert "trial 2 has a score on only 1 of its 2 seeds" in caveat
