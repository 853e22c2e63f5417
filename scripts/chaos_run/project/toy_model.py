"""Each value depends on all earlier ones and on the random state, so a wrong resume shows in the next.

A model carries its lineage: for each step, the seed of the trial that made it and that trial's `x`.
"""

import itertools
import random


def untrained():
    return {"lineage": [], "memory": 0.0, "weights": b""}


def train_step(model, seed, x, draw, size):
    model["lineage"] = [*model["lineage"], [seed, x]]
    model["memory"] = (model["memory"] * 7 + draw) % 1
    model["weights"] = random.Random(model["memory"]).randbytes(size)


def loss(model):
    """Noisy enough that the best step is often not the last."""
    x = model["lineage"][-1][1]
    return x + 1 / len(model["lineage"]) + model["memory"] / 4


def next_draw(lineage, seed):
    """What `random.random()` gives a trial next. One that takes over a model draws from its seed anew."""
    draws = random.Random(seed)
    for _ in itertools.takewhile(lambda each: each[0] == seed, reversed(lineage)):
        draws.random()
    return draws.random()


def undisturbed(lineage, size=0):
    """The model that this lineage leads to."""
    model = untrained()
    for seed, x in lineage:
        train_step(model, seed, x, next_draw(model["lineage"], seed), size)
    return model
