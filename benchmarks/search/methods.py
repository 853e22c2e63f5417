"""The methods that are compared. Each returns the values that trials reported, in order, one per step."""

import heapq
import itertools
import random

import numpy as np

from hpod.search.optuna_space import OptunaSpace
from hpod.spec.space import Space
from hpod.testing import simulate

WORKERS = 4


def hpod(task, seed, steps):
    experiment = {"space": task.space, "minimize": "loss", "max_steps": task.steps, "step_budget": steps}
    reports = simulate({**experiment, "seed": seed}, task.start(seed), WORKERS)
    return [value for *_, value in reports[:steps]]


def optuna(task, seed, steps):
    """Optuna's defaults: TPE and the median pruner. A trial that runs to its end is told its best value."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    space = OptunaSpace(Space.from_dict(task.space))

    def start():
        trial = study.ask()
        return trial, space.suggest(trial)

    def goes_on(trial, values):
        trial.report(values[-1], len(values))
        if len(values) == task.steps:
            study.tell(trial, min(values))
        elif trial.should_prune():
            study.tell(trial, state=optuna.trial.TrialState.PRUNED)
        else:
            return True
        return False

    return _race(task.start(seed), start, goes_on, steps)


def asha(task, seed, steps):
    """Random search under the rule of Ray Tune's ASHAScheduler, with its default factor of 4."""
    space, generator = Space.from_dict(task.space), random.Random(seed)
    rungs = {4**power: [] for power in range(10)}

    def goes_on(_, values):
        earlier = rungs.get(len(values))
        if earlier is None:
            return len(values) < task.steps
        passes = not earlier or values[-1] <= np.percentile(earlier, 25)
        earlier.append(values[-1])
        return passes and len(values) < task.steps

    return _race(task.start(seed), lambda: (None, space.sample(generator)), goes_on, steps)


def _race(curve, start, goes_on, steps):
    """Asynchronous workers on a simulated clock."""
    due, order, reported = [], itertools.count(), []

    def launch(now):
        trial, config = start()
        values, seconds = curve(config)
        heapq.heappush(due, (now + seconds, next(order), trial, values, seconds, []))

    for _ in range(WORKERS):
        launch(0.0)
    while len(reported) < steps:
        now, _, trial, values, seconds, seen = heapq.heappop(due)
        seen.append(values[len(seen)])
        reported.append(seen[-1])
        if goes_on(trial, seen):
            heapq.heappush(due, (now + seconds, next(order), trial, values, seconds, seen))
        else:
            launch(now)
    return reported


METHODS = {"hpod": hpod, "optuna": optuna, "asha": asha}
