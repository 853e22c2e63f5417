"""Each example as it ships, with a smaller budget. Those with a trainer are in tests/integrations."""

import re

import pytest
import torch

from tests.examples.projects import copy_example, exported, run
from tests.harness import ROOT
from tests.job import outcomes

pytestmark = pytest.mark.slow


def test_adversarial_training_in_half_precision(box):
    copy_example(box, "adversarial")
    sets = ("trials=1", "max_steps=3", "initial=[{optimizer.lr: 0.01}]", "config.optimizer.half=true")
    (trial,) = run(box, *sets)
    assert set(trial["params"]) == {
        *("optimizer.lr", "optimizer.weight_decay", "schedule.gamma", "init.gain", "attack.steps")
    }
    assert trial["last"]["val"]["clean"] > trial["last"]["val"]["robust"] > 0.4


def test_the_building_blocks_resume_exactly(box):
    copy_example(box, "adversarial")
    box.write(
        "dying.py",
        """
        import os, types, torch, train as example

        def train(config, trial):
            def report(**metrics):
                if config["die"] and (trial.step, trial.attempt) == (2, 1):
                    os._exit(1)
                trial.report(**metrics, resumed=trial.attempt > 1)

            torch.manual_seed(0)
            same = {"device": trial.device, "track": trial.track, "steps": trial.steps}
            example.train(config, types.SimpleNamespace(seed=0, report=report, **same))
        """,
    )
    box.write(
        "experiment.yaml",
        """
        run: dying.py:train
        maximize: val/robust
        max_steps: 3
        checkpoint: {every: 0}
        space:
          die: grid([false, true])
        config:
          {attack: {epsilon: 0.1, steps: 1}, optimizer: {lr: 0.01, weight_decay: 0.1}, schedule: {gamma: 0.5},
           init: {gain: 1}}
        """,
    )
    whole, resumed = run(box)
    assert [each["metrics"]["resumed"] for each in resumed["history"]] == [False, False, True]
    assert resumed["last"] == whole["last"] | {"resumed": True}


def test_cartpole_with_pbt(box):
    copy_example(box, "cartpole")
    trials = run(box, "max_steps=6", "trials=4", "scheduler.interval=2", "config.episodes=2", workers=2)
    assert [(each["state"], each["step"]) for each in trials] == [("completed", 6)] * 4
    assert any(change["parent"] is not None for each in trials for change in each["schedule"])
    assert all(each["last"]["lr"] == each["params"]["lr"] for each in trials)


def test_an_unchanged_argparse_script(box):
    copy_example(box, "argparse_script")
    trials = run(box, "trials=2", "max_steps=2", "initial=[{average: true}, {average: false}]")
    for trial, average in zip(trials, (True, False), strict=True):
        lr = trial["params"]["optimizer.lr"]
        assert (
            f"lr={lr}, decay=0.0001, average={average})" in box.hpod("logs", box.id, trial["number"]).stdout
        )
        assert (trial["state"], trial["step"]) == ("completed", 2) and trial["last"]["val"]["accuracy"] > 0.3


def test_an_unchanged_hydra_application(box):
    copy_example(box, "hydra_app")
    (trial,) = run(box, "trials=1", "initial=[{model.C: 10, model.gamma: 0.1}]")
    assert (
        "{'model': {'kernel': 'rbf', 'C': 10.0, 'gamma': 0.1}, 'folds': 3}"
        in box.hpod("logs", box.id, 0).stdout
    )
    assert trial["score"] > 0.9 and not (box.project / "outputs").exists()


def test_scikit_learn_from_a_notebook_style_function(box):
    copy_example(box, "notebook")
    printed = box.python("tune.py", 2).stdout
    assert float(re.search(r"best of 2: ([\d.]+) with \{'max_depth': \d+,", printed)[1]) > 0.5


def test_a_distributed_trainable_exports_its_weights(box):
    copy_example(box, "trainable")
    (trial,) = run(box, "trials=1", "max_steps=2", "initial=[{lr: 0.5}]")
    assert (outcomes(trial), len(trial["history"])) == (["completed"], 2) and trial["score"] > 0.8
    (weights,) = exported(box, "weights.pt")
    assert torch.load(weights)["weight"].shape == (10, 64)


def test_a_callback_ends_an_unlimited_search(box):
    copy_example(box, "callback")
    box.hpod("run", "experiment.yaml", "--name", box.id, "--cpu", "--workers", 1)
    status = box.json("status", box.id)
    assert status["state"] == "completed" and "no improvement in 10 trials" in status["reason"]
    assert len(exported(box, "verdict.txt")) >= status["trials"]["completed"] > 10


def test_the_manuals_example_of_the_building_blocks(box):
    box.write("train.py", re.search(r"```python\n(.*?)```", (ROOT / "docs/torch.md").read_text(), re.S)[1])
    box.write("experiment.yaml", "{run: 'train.py:train', space: 'train.py:space', minimize: loss}")
    (trial,) = run(box, "trials=1", "max_steps=2")
    assert (trial["state"], trial["step"], len(trial["params"])) == ("completed", 2, 4)
