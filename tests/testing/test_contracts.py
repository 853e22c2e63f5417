"""The suites catch the mistakes that they are there for."""

import random

import pytest

from hpod import Decision, Scheduler, Searcher
from hpod.testing import SchedulerContract, SearcherContract


class Unseeded(Searcher):
    def suggest(self, number, trials):
        return self.problem.space.sample(random.Random())


class StartsOver(Searcher):
    def setup(self, problem):
        super().setup(problem)
        self.generator = random.Random(problem.seed)

    def suggest(self, number, trials):
        return self.problem.space.sample(self.generator)


class Forgetful(Scheduler):
    best = float("inf")

    def on_result(self, trial, result):
        if result.step == 1:
            self.best = min(self.best, result.loss)
            return Decision("stop") if result.loss > self.best else None


class OnlyMinimises(Scheduler):
    def on_result(self, trial, result):
        return Decision("stop", "too high") if max(result.metrics.values()) > 1.1 else None


@pytest.mark.parametrize(
    ("suite", "plugin", "test"),
    [
        (SearcherContract, Unseeded, "test_the_same_seed_gives_the_same_search"),
        (SearcherContract, StartsOver, "test_carries_on_under_a_new_driver"),
        (SchedulerContract, Forgetful, "test_decides_the_same_under_a_new_driver"),
        (SchedulerContract, Forgetful, "test_says_why_it_stops_a_trial"),
        (SchedulerContract, Forgetful, "test_spares_the_first_steps"),
        (SchedulerContract, OnlyMinimises, "test_maximising_mirrors_minimising"),
    ],
)
def test_a_faulty_plug_in_fails(suite, plugin, test):
    contract = suite()
    contract.make = plugin
    with pytest.raises(AssertionError):
        getattr(contract, test)()
