"""Trials that do next to nothing, so that what is measured is the tuner."""

import statistics
import time

import hpod


def train(config):
    return config["x"]


def sleep(config):
    time.sleep(config["seconds"])
    return config["x"]


def report(config, trial):
    took = []
    for _ in range(config["reports"]):
        start = time.perf_counter()
        trial.report(loss=1.0)
        took.append(time.perf_counter() - start)
    return {"mean_s": statistics.mean(took), "median_s": statistics.median(took)}


class EveryStep(hpod.Scheduler):
    """Every step is a rung, at which the trial waits for the driver's verdict."""
