"""The methods that are compared. Each returns what trials reported, in order, as (seconds, trial, value)."""

import functools
import heapq
import itertools
import random
import warnings
from dataclasses import dataclass

import numpy as np

from hpod.search.optuna_space import OptunaSpace
from hpod.spec.space import Space
from hpod.testing import simulate

_START = 0.01  # of a training


@dataclass(frozen=True)
class Budget:
    trainings: float
    workers: int
    trials: int | None


class Search:
    """One search on one task."""

    def __init__(self, task, seed, budget):
        self.task, self.seed, self.budget = task, seed, budget
        self.seconds = budget.trainings * task.training_s / budget.workers
        self.start_s = _START * task.training_s
        self.trainings = []  # by trial
        self._train = task.start(seed)

    def curve(self, config):
        self.trainings.append(training := self._train(config))
        return training.values, [self.start_s + training.seconds[0], *training.seconds[1:]]


def hpod(search, scheduler="auto"):
    task, budget = search.task, search.budget
    experiment = {"space": task.space, "minimize": "loss", "max_steps": task.steps, "seed": search.seed}
    experiment |= {"scheduler": scheduler, "time_budget": search.seconds, "trials": budget.trials}
    reports = simulate(experiment, search.curve, budget.workers, resume_seconds=search.start_s)
    return [(seconds, number, value) for seconds, number, _, value in reports]


def optuna(search, sampler="TPESampler", pruner="MedianPruner"):
    """A trial that runs to its end is told its best value."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    limits = {"max_resource": search.task.steps or 1} if pruner == "HyperbandPruner" else {}
    study = optuna.create_study(
        study_name=f"search {search.seed}",  # Hyperband draws its brackets from the name
        sampler=getattr(optuna.samplers, sampler)(seed=search.seed),
        pruner=getattr(optuna.pruners, pruner)(**limits),
    )
    space = OptunaSpace(Space.from_dict(search.task.space))

    def start():
        trial = study.ask()
        return trial, space.suggest(trial)

    def goes_on(trial, values, is_last):
        trial.report(values[-1], len(values))
        if is_last:
            study.tell(trial, min(values))
        elif trial.should_prune():
            study.tell(trial, state=optuna.trial.TrialState.PRUNED)
        else:
            return True
        return False

    return _race(search, start, goes_on)


def random_search(search, with_asha=False):
    """ASHA is the rule of Ray Tune's ASHAScheduler, with its default factor of 4."""
    space, generator = Space.from_dict(search.task.space), random.Random(search.seed)
    rungs = {4**power: [] for power in range(10 * with_asha)}

    def goes_on(_, values, is_last):
        earlier = rungs.get(len(values))
        if earlier is None:
            return not is_last
        passes = not earlier or values[-1] <= np.percentile(earlier, 25)
        earlier.append(values[-1])
        return passes and not is_last

    return _race(search, lambda: (None, space.sample(generator)), goes_on)


def _race(search, start, goes_on):
    """Asynchronous workers on a simulated clock."""
    due, numbers, reports = [], itertools.count(), []

    def launch(now):
        number = next(numbers)
        if search.budget.trials is None or number < search.budget.trials:
            trial, config = start()
            values, seconds = search.curve(config)
            heapq.heappush(due, (now + seconds[0], number, trial, values, seconds, []))

    for _ in range(search.budget.workers):
        launch(0.0)
    while due and due[0][0] <= search.seconds:
        now, number, trial, values, seconds, seen = heapq.heappop(due)
        seen.append(values[len(seen)])
        reports.append((now, number, seen[-1]))
        if goes_on(trial, seen, len(seen) == len(values)):
            heapq.heappush(due, (now + seconds[len(seen)], number, trial, values, seconds, seen))
        else:
            launch(now)
    return reports


#: By name: its label, and how to run it.
METHODS = {
    "hpod": ("hpod's default", hpod),
    "hpod-none": ("hpod, `scheduler: none`", functools.partial(hpod, scheduler="none")),
    "random": ("random search", random_search),
    "asha": ("random with ASHA", functools.partial(random_search, with_asha=True)),
    "optuna": ("Optuna's default", optuna),
    "optuna-hb": ("Optuna's TPE with Hyperband", functools.partial(optuna, pruner="HyperbandPruner")),
    "optuna-gp": ("Optuna's GP", functools.partial(optuna, sampler="GPSampler", pruner="NopPruner")),
}
