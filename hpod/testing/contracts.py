"""What hpod expects of a searcher and of a scheduler, as test classes to inherit from."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any, ClassVar

from hpod.model.plugins import Scheduler, Searcher
from hpod.model.states import TrialState
from hpod.model.trial import Trial
from hpod.testing.simulator import Curve, Simulation

_STEPS = 12


def _bowl(config: dict[str, Any]) -> tuple[list[float], float]:
    level = (config["x"] - 0.3) ** 2
    return [level + 1 / step for step in range(1, _STEPS + 1)], 1 + config["x"]


def _unreliable(config: dict[str, Any]) -> tuple[list[float], float]:
    if config["x"] > 0.85:
        raise RuntimeError("this region crashes")
    values, seconds = _bowl(config)
    if config["x"] > 0.7:
        return [math.nan] * _STEPS, seconds
    return ([*values[:2], *[math.inf] * (_STEPS - 2)] if config["x"] > 0.55 else values), seconds


def _negated(config: dict[str, Any]) -> tuple[list[float], float]:
    values, seconds = _bowl(config)
    return [-each for each in values], seconds


class _Contract:
    #: The budget of the simulated experiments.
    trials: ClassVar[int] = 24

    def _plugins(self) -> dict[str, Any]:
        raise NotImplementedError

    def _simulation(self, curve: Curve = _bowl, workers: int = 4, **keys: Any) -> Simulation:
        experiment = {"space": {"x": "uniform(0, 1)"}, "trials": self.trials, "max_steps": _STEPS, "seed": 7}
        if "maximize" not in keys:
            experiment["minimize"] = "loss"
        return Simulation(experiment | self._plugins() | keys, curve, workers)

    def _run(self, curve: Curve = _bowl, workers: int = 4, **keys: Any) -> list[Trial]:
        simulation = self._simulation(curve, workers, **keys)
        simulation.run()
        return simulation.engine.state.trials

    def test_ends_with_one_worker_and_with_many(self) -> None:
        for workers in (1, 4, 64):
            trials = self._run(workers=workers)
            assert 0 < len(trials) <= self.trials, f"{len(trials)} trials ran with {workers} workers"
            assert any(each.progress.step == _STEPS for each in trials), "no trial was trained in full"

    def test_the_same_seed_gives_the_same_search(self) -> None:
        first, second = ([(each.params, each.progress.step) for each in self._run()] for _ in range(2))
        assert first == second, "seed your random numbers from problem.seed"

    def test_maximising_mirrors_minimising(self) -> None:
        low = self._run()
        high = self._run(_negated, maximize="gain")
        assert [(each.params, each.progress.step) for each in low] == [
            (each.params, each.progress.step) for each in high
        ], "compare losses, which are already turned so that lower is better, and not metrics"

    def test_survives_trials_that_crash_or_diverge(self) -> None:
        initial = [{"x": each} for each in (0.9, 0.8, 0.6, 0.2)]
        trials = self._run(_unreliable, initial=initial)
        assert trials[0].state is TrialState.FAILED
        assert any(each.state is TrialState.COMPLETED for each in trials), "no trial was trained in full"


class SearcherContract(_Contract):
    """The pytest tests that every searcher should pass.

    Subclass it in a test module, under a name that starts with `Test`, and define `make`.

    Attributes:
        trials: The budget of the simulated experiments.
    """

    def make(self) -> Searcher:
        """A new searcher."""
        raise NotImplementedError

    def _plugins(self) -> dict[str, Any]:
        return {"searcher": self.make(), "scheduler": "asha"}

    def test_handles_every_kind_of_prior(self) -> None:
        space = {
            "x": "uniform(0, 1)",
            "rate": "loguniform(1e-5, 1)",
            "width": "loguniform(8, 4096, discrete=True)",
            "share": "uniform(0, 1, step=0.25)",
            "shift": "normal(0, 2)",
            "kind": [True, 1, "true", None, [1, 2]],
            "only": ["one"],
            "optimizer.name": "choices([adam, sgd], weights=[1, 2])",
            "optimizer.momentum": {"prior": "uniform(0, 1)", "when": 'optimizer.name == "sgd"'},
        }
        for trial in self._run(space=space):
            assert type(trial.params["width"]) is int
            assert ("optimizer.momentum" in trial.params) == (trial.params["optimizer.name"] == "sgd")

    def test_never_repeats_a_point_of_a_finite_space(self) -> None:
        trials = self._run(workers=8, space={"x": [0.1, 0.2, 0.3, 0.4], "y": ["a", "b", "c"]}, trials=50)
        assert len({tuple(each.params.values()) for each in trials}) == len(trials) <= 12

    def test_keeps_to_constraints(self) -> None:
        assert all(each.params["x"] > 0.6 for each in self._run(constraints=["x > 0.6"]))

    def test_carries_on_under_a_new_driver(self) -> None:
        undisturbed = self._run()
        simulation = self._simulation()
        for reports in (10, 30):
            simulation.run(until=reports)
            simulation.restart(searcher=self.make())
        simulation.run()
        trials = simulation.engine.state.trials
        assert len(trials) == len(undisturbed), "restore the searcher's progress in set_state"
        repeated = Counter(each.params["x"] for each in trials if 0 < each.params["x"] < 1).most_common(1)
        assert all(times == 1 for _, times in repeated), "it started over; seed it from the trial's number"


class SchedulerContract(_Contract):
    """The pytest tests that every scheduler should pass.

    Subclass it in a test module, under a name that starts with `Test`, and define `make`.

    Attributes:
        trials: The budget of the simulated experiments.
    """

    def make(self) -> Scheduler:
        """A new scheduler."""
        raise NotImplementedError

    def _plugins(self) -> dict[str, Any]:
        return {"searcher": "random", "scheduler": self.make()}

    def test_the_best_trial_is_trained_in_full(self) -> None:
        leader = self._run(initial=[{"x": 0.9}] * 12 + [{"x": 0.3}])[12]
        assert leader.progress.step == _STEPS, f"the best trial ended at step {leader.progress.step}"

    def test_spares_the_first_steps(self) -> None:
        assert min(each.progress.step for each in self._run(min_steps=5)) >= 5, "heed problem.min_steps"

    def test_says_why_it_stops_a_trial(self) -> None:
        for trial in self._run():
            assert trial.state is TrialState.COMPLETED or not trial.reason.startswith("the scheduler ")

    def test_decides_the_same_under_a_new_driver(self) -> None:
        expected = self._simulation().run()
        simulation = self._simulation()
        for reports in range(7, len(expected), 7):
            simulation.run(until=reports)
            simulation.restart(scheduler=self.make())
        assert simulation.run() == expected, "rebuild its state from setup's trials, or in set_state"
