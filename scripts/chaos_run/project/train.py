"""The trial as a function."""

import random
import time

import diary
import toy_model


def train(config, trial):
    model = toy_model.untrained()
    trial.track(model=model)
    diary.note_start(seed=trial.seed, resumed=trial.step, edition=config["edition"])
    for step in trial.steps():
        time.sleep(config["step_seconds"])
        toy_model.train_step(model, trial.seed, config["x"], random.random(), config["model_bytes"])
        loss = toy_model.loss(model)
        diary.note(seed=trial.seed, step=step, loss=loss, lineage=model["lineage"])
        trial.report(loss=loss)
