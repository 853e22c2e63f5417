"""How many trials an experiment says that it could run at once."""

import pytest

from hpod.engine.inputs import Inputs
from hpod.model.states import TrialState
from tests.engine.world import World
from tests.harness import wait_for
from tests.job import Job


@pytest.mark.parametrize(
    ("keys", "demand"),
    [
        ({"trials": 40}, 40),
        ({"trials": 40, "searcher": "tpe"}, 40),
        ({"trials": 5, "repeats": 3}, 15),
        ({"trials": 40, "max_concurrent": 6}, 6),
        ({"trials": 40, "space": {"x": [1, 2, 3, 4, 5, 6, 7]}}, 7),
        ({"trials": "unlimited", "time_budget": "1h"}, 10_000),
    ],
)
@pytest.mark.parametrize("workers", [0, 4])
def test_demand_does_not_depend_on_the_workers_that_are_there(keys, demand, workers):
    world = World(workers, max_steps=2, **keys)
    world.decide()
    assert world.engine.demand == demand
    world.restart()
    assert world.engine.demand == demand


def test_demand_falls_with_each_end_and_is_nil_in_a_pause():
    world = World(1, trials=9, max_steps=2, scheduler="none")
    world.run(until=lambda: world.standing.counts["completed"] == 4)
    assert world.engine.demand == 5
    world.ask("pause")
    assert world.engine.demand == 0
    world.ask("resume")
    assert world.engine.demand == 5
    world.run()
    assert world.engine.demand == 0


def test_a_searcher_that_waits_asks_only_for_what_it_has_suggested():
    world = World(1, trials=40, max_steps=2)
    world.decide()
    world.engine.decide(Inputs(world.now, searcher_waits=True))
    assert world.engine.demand == len(world.queued) < 40


def test_a_population_counts_only_while_its_scheduler_lets_it_go_on():
    world = World(2, trials=8, max_steps=4, scheduler={"name": "pbt", "interval": 2})

    def paused():
        return world.standing.counts[TrialState.PAUSED.value]

    world.run(until=lambda: paused() == 4)
    assert world.engine.demand == 4
    world.run(until=lambda: any(each.schedule for each in world.trials))
    assert paused() and world.engine.demand == 8


@pytest.mark.slow
def test_status_shows_the_demand_of_an_experiment_without_workers(box):
    job = Job(box, "def train(config, trial):\n    return 1", trials=12).submit()
    wait_for(lambda: job.status()["demand"] == 12, "the demand")
    assert "12 trials could run at once" in box.hpod("status", job.name).stdout
    box.hpod("cancel", job.name)
    assert job.status()["demand"] == 0
