import pytest

from hpod import Decision, Drop, Resume, Scheduler, Searcher
from hpod.model.errors import HpodError, InputError
from hpod.testing import simulate
from hpod.testing.simulator import Simulation

BASE = {"space": {"x": "uniform(0, 1)"}, "minimize": "loss", "seed": 0}


def falling(config):
    return [config["x"] + 1 / step for step in range(1, 7)], 2.0


def test_reports_come_in_order_on_the_simulated_clock():
    asked = []

    def curve(config):
        asked.append(config)
        return [3, 2], config["model"]["seconds"]

    space = {"model.seconds": "grid([1, 3, 5])"}
    reports = simulate({**BASE, "space": space, "config": {"model": {"depth": 2}}}, curve, workers=2)
    assert reports == [(1, 0, 1, 3), (2, 0, 2, 2), (3, 1, 1, 3), (6, 1, 2, 2), (7, 2, 1, 3), (12, 2, 2, 2)]
    assert asked == [{"model": {"depth": 2, "seconds": each}} for each in (1, 3, 5)]


@pytest.mark.parametrize(
    ("keys", "reports"),
    [
        ({"step_budget": 17}, 17),
        ({"time_budget": 9}, 16),
        ({"trials": 3, "max_steps": 4, "scheduler": "none"}, 12),
        ({"trials": 3, "stop": "step >= 2"}, 6),
        ({"target": 0.6, "initial": [{"x": 0.2}]}, 9),
    ],
)
def test_budgets_and_stop_rules_end_it(keys, reports):
    assert len(simulate({**BASE, **keys}, falling)) == reports


@pytest.mark.parametrize(("score", "expected"), [("best", 0.2), ("last", 0.5), ({"mean_of_last": 2}, 0.35)])
def test_the_searcher_sees_the_score_that_ranks_the_trial(score, expected):
    class Watcher(Searcher):
        def suggest(self, number, trials):
            self.seen = [each.loss for each in trials]
            return {"x": 0.5}

    searcher = Watcher()
    experiment = {**BASE, "trials": 2, "score": score, "searcher": searcher}
    simulation = Simulation(experiment, lambda _: ([0.9, 0.2, 0.5], 1), workers=1)
    simulation.run()
    assert searcher.seen == [simulation.engine.state.standing.best_score] == [pytest.approx(expected)]


def test_a_searcher_may_wait_at_no_cost_and_finish_early():
    class OneAtATime(Searcher):
        def suggest(self, number, trials):
            if number == 3:
                return self.FINISHED
            return {"x": number / 4} if all(each.state.ended for each in trials) else None

    reports = simulate({**BASE, "searcher": OneAtATime()}, falling)
    assert [number for _, number, *_ in reports] == [0] * 6 + [1] * 6 + [2] * 6


def test_a_searcher_hears_results_and_how_trials_ended():
    class Listener(Searcher):
        heard = ()

        def suggest(self, number, trials):
            return {"x": [0.1, 0.5, 0.9][number]}

        def on_result(self, trial, result):
            self.heard += ((trial.number, result.step),)

        def on_end(self, trial):
            self.heard += ((trial.number, trial.state),)

    searcher = Listener()
    experiment = {**BASE, "trials": 3, "max_steps": 3, "scheduler": "asha", "searcher": searcher}
    simulate(experiment, lambda config: falling(config) if config["x"] < 0.8 else 1 / 0, workers=1)
    assert searcher.heard == ((0, 1), (0, 2), (0, "completed"), (1, 1), (1, "stopped"), (2, "failed"))


def test_a_scheduler_may_pause_resume_and_drop():
    class Playoff(Scheduler):
        def __init__(self):
            self.paused = []

        def on_result(self, trial, result):
            return Decision("pause", "waits for the others") if result.step == 2 else None

        def on_pause(self, trial):
            self.paused.append((trial.loss, trial.number))

        def on_free_worker(self, can_start):
            if can_start or not self.paused:
                return None
            number = self.paused.pop(self.paused.index(max(self.paused)))[1]
            return Drop(number, "lost") if self.paused else Resume(number)

    initial = [{"x": each} for each in (0.5, 0.1, 0.9)]
    simulation = Simulation({**BASE, "trials": 3, "initial": initial, "scheduler": Playoff()}, falling, 1)
    simulation.run()
    ends = [(each.state, each.progress.step, each.reason) for each in simulation.engine.state.trials]
    assert ends == [("stopped", 2, "lost"), ("completed", 6, ""), ("stopped", 2, "lost")]


def test_mistakes_are_named():
    class Outside(Searcher):
        def suggest(self, number, trials):
            return {"x": 2}

    class Wordy(Scheduler):
        def on_result(self, trial, result):
            return "stop"

    with pytest.raises(ValueError, match="not a point of the space"):
        simulate({**BASE, "searcher": Outside()}, falling)
    with pytest.raises(HpodError, match=r"return hpod\.Decision"):
        simulate({**BASE, "scheduler": Wordy()}, falling)
    with pytest.raises(HpodError, match="first 5 trials all failed: KeyError"):
        simulate(BASE, lambda config: config["y"])
    with pytest.raises(InputError, match="at least one worker"):
        simulate(BASE, falling, workers=0)


def test_only_a_trial_that_resumes_pays_for_it():
    pbt = {**BASE, "trials": 2, "max_steps": 4, "scheduler": {"name": "pbt", "interval": 2}}
    reports = simulate(pbt, falling, workers=1, resume_seconds=10)
    first_steps = [seconds for seconds, _, step, _ in reports if step <= 2]
    free_end = simulate(pbt, falling, workers=1)[-1][0]
    assert first_steps == [2, 4, 6, 8]
    assert (free_end, reports[-1][0]) == (16, 36)


@pytest.mark.parametrize("seconds", [-1, float("nan"), float("inf")])
def test_a_cost_of_resuming_that_is_no_duration_is_refused(seconds):
    with pytest.raises(InputError, match="resume_seconds"):
        simulate({**BASE, "trials": 1}, falling, resume_seconds=seconds)
