"""Trials that each leave a checkpoint which cannot be compressed, and beat the one before."""

import os


def train(config, trial):
    with (trial.checkpoint_dir / "weights").open("wb") as file:
        for _ in range(config["mebibytes"]):
            file.write(os.urandom(1 << 20))
    trial.report(loss=-trial.number)
