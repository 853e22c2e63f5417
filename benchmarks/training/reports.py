"""A trial that times its own reports."""

import time

import hpod


def train(config, trial):
    start = time.perf_counter()
    for _ in range(config["reports"]):
        trial.report(loss=1.0)
    return {"mean_s": (time.perf_counter() - start) / config["reports"]}


class EveryStep(hpod.Scheduler):
    """Every step is a rung, at which the trial waits for the driver's verdict."""
