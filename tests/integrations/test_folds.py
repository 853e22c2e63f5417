"""Which trials of a cross-validation are stopped, and what the searcher waits for."""

import itertools
import math

import pytest

from hpod.integrations.folds import FoldScheduler, FoldSearcher
from hpod.model.plugins import Problem, Result, TrialView
from hpod.model.progress import Objective
from hpod.model.states import TrialState
from hpod.spec.space import Space

PROBLEM = Problem(Space.from_dict({"x": "uniform(0, 1)"}), (Objective("error"),), 0, trials=20, max_steps=4)
# Errors by fold. The first fold is hard, and the runners-up differ from the leader by about 1 on a fold.
FIELD = [(20, 10, 10, 10), (22, 10, 12, 10), (20, 12, 10, 12)]


def view(number, errors, x=0.5):
    means = [total / step for step, total in enumerate(itertools.accumulate(errors), 1)]
    state = TrialState.COMPLETED if len(errors) == 4 else TrialState.RUNNING
    return TrialView(number, {"x": x}, state, len(errors), (means[-1],), dict(enumerate(means[:3], 1)))


def is_stopped(errors, field=FIELD, window=None):
    scheduler = FoldScheduler(margin=1.0, window=window)
    scheduler.setup(PROBLEM, [view(*each) for each in enumerate(field)])
    trial = view(len(field), errors)
    return scheduler.on_result(trial, Result(trial.step, {}, trial.loss, trial.step)) is not None


@pytest.mark.parametrize(
    ("errors", "stopped"),
    [
        ([20], False),
        ([20.9], False),
        ([21.1], True),
        ([20, 11], False),
        ([20, 11, 10.1], True),
        ([math.inf], True),
    ],
)
def test_a_trial_stops_once_it_trails_by_more_than_the_other_folds_make_up(errors, stopped):
    assert is_stopped(errors) is stopped


def test_none_stops_before_the_spread_is_known_or_by_results_outside_its_window():
    assert not is_stopped([99], field=FIELD[:2])
    assert is_stopped([99], window=1) and not is_stopped([99], window=2)


def test_none_stops_with_a_better_mean_than_the_leaders():
    easy_first = [errors[::-1] for errors in FIELD]
    assert not is_stopped([12.4], easy_first) and is_stopped([12.6], easy_first)


def suggestion(trials):
    searcher = FoldSearcher(window=2)
    searcher.setup(PROBLEM)
    return searcher.suggest(len(trials), trials)


def test_with_a_window_a_suggestion_waits_for_older_results_and_ignores_newer_ones():
    older = [view(number, [abs(number - 5)] * 4, number / 8) for number in range(9)]
    assert suggestion([*older, view(9, [1]), view(10, [1] * 4)]) is None
    answers = [suggestion([*older, view(9, errors, 0.05)]) for errors in ([9], [-9] * 4)]
    assert answers[0] == answers[1]
    assert min(abs(answers[0]["x"] - each.params["x"]) for each in older) > 0.02
