"""Every built-in searcher and scheduler passes the suites that hpod ships."""

import optuna
import pytest

from hpod.search import catalogue
from hpod.testing import SchedulerContract, SearcherContract


class TestBuiltInSearchers(SearcherContract):
    @pytest.fixture(autouse=True, params=["auto", "gp", "random", "qmc", "tpe", "nsga2"])
    def _choose(self, request):
        self.name = request.param

    def make(self):
        return catalogue.searchers.get(self.name)()


class TestAnOptunaSampler(SearcherContract):
    def make(self):
        return catalogue.as_searcher(optuna.samplers.RandomSampler(seed=3))


class TestBuiltInSchedulers(SchedulerContract):
    @pytest.fixture(autouse=True, params=["auto", "none", "asha", "hyperband", "median", "pbt"])
    def _choose(self, request):
        self.name = request.param

    def make(self):
        return catalogue.schedulers.get(self.name)()
