"""A trial that does nothing but report many metrics."""

import random


def train(config, trial):
    for step in trial.steps():
        metrics = {f"m{index}": random.random() for index in range(config["metrics"])}
        trial.report(loss=1 / step, **metrics)
