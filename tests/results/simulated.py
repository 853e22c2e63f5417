"""The results of a simulated search, without a broker."""

import math

from hpod.model.states import ExperimentState
from hpod.results.results import Results
from hpod.results.source import Overview, Report, RevisionSummary
from hpod.testing.simulator import Simulation

LR = "loguniform(1e-5, 1e-1)"
UNIT = "uniform(0, 1)"


class _Source:
    def __init__(self, simulation):
        self._reports = simulation.run()
        self._state = simulation.engine.state

    def overview(self):
        settings = self._state.settings
        revision = RevisionSummary(settings.to_dict(), "")
        return Overview("", settings.name, ExperimentState.COMPLETED, "", 0, (revision,))

    def trials(self):
        return iter(self._state.trials)

    def reports(self, trial):
        for time, number, step, value in self._reports:
            if number == trial.number:
                yield Report(step, value if isinstance(value, dict) else {"loss": value}, time, 1, step)


def search(loss, space, trials=30, **keys):
    """`loss` gives a number or a dict of metrics for a config, or a list of them by step."""

    def curve(config):
        values = loss(config)
        return values if isinstance(values, list) else [values], 1.0

    goal = {} if "maximize" in keys else {"minimize": "loss"}
    return Results(_Source(Simulation(goal | {"space": space, "trials": trials, "seed": 0} | keys, curve)))


def off(config, optimum=1e-3):
    """The square of the decades between `lr` and its optimum."""
    return math.log10(config["lr"] / optimum) ** 2


def falling(end, steps=16, lag=1.0):
    return [end + lag * (1 / step - 1 / steps) for step in range(1, steps + 1)]
