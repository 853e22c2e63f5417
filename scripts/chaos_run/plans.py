"""Experiments, drawn as random combinations of features."""

from __future__ import annotations

import random
import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

PROJECT = Path(__file__).parent / "project"
FEATURES = (
    "asha",
    "pbt",
    "command",
    "repeats",
    "confirm",
    "target",
    "step budget",
    "time budget",
    "updates",
    "pauses",
    "callbacks",
    "large model",
)
_SHARE = 0.25  # of the experiments that have a feature by chance


@dataclass(frozen=True)
class Plan:
    features: frozenset[str]
    settings: dict[str, Any]

    def write(self, folder: Path) -> Path:
        shutil.copytree(PROJECT, folder, ignore=shutil.ignore_patterns("__pycache__"))
        file = folder / "experiment.yaml"
        file.write_text(yaml.safe_dump(self.settings))
        return file


def draw_plans(seed: int, trials: int, fixed: Collection[str] | None) -> Iterator[Plan]:
    """Each feature has its turn in every dozen, and others join it by chance."""
    draws = random.Random(f"plans {seed}")
    while True:
        for turn in draws.sample(FEATURES, len(FEATURES)):
            features = {turn, *(each for each in FEATURES if draws.random() < _SHARE)}
            if {"asha", "pbt"} <= features:
                features.remove("pbt" if turn == "asha" else "asha")
            chosen = frozenset(features if fixed is None else fixed)
            yield Plan(chosen, _settings(chosen, trials, draws))


def _settings(features: frozenset[str], trials: int, draws: random.Random) -> dict[str, Any]:
    settings = yaml.safe_load((PROJECT / "experiment.yaml").read_text())
    config = settings["config"]
    settings["seed"] = draws.randrange(2**31)
    if "pbt" in features:
        settings["scheduler"] = {"name": "pbt", "interval": 3, "quantile": 0.5}
        trials = max(4, trials // 2)
    elif "asha" in features:
        settings |= {"scheduler": "asha", "min_steps": 3}
    if "command" in features:
        del settings["run"]
        settings["command"] = "python program.py {config_file} {trial.seed} {trial.checkpoint_dir}"
        settings["metrics"] = {"loss": "loss={float}"}
        if draws.random() < 0.5:
            settings["metrics"]["step"] = "epoch {int}"
        config |= {"epochs": settings["max_steps"], "saves_first": draws.random() < 0.5}
    if "confirm" in features:
        settings["confirm"] = {"top": 2, "seeds": 2}
    if "target" in features:
        settings["target"] = 0.25
    if "step budget" in features:
        settings["step_budget"] = trials * 6
    if "time budget" in features:
        settings["time_budget"] = trials / 2
    if features & {"step budget", "time budget"}:
        # The cap bounds how far a search can overrun its budget while it has no driver.
        settings["max_concurrent"] = 5
        trials *= 1 if "pbt" in features else 10
    if "repeats" in features:
        settings["repeats"] = 2
        trials //= 2
    if "callbacks" in features:
        settings["callbacks"] = ["tally.py:Tally"]
    if "large model" in features:
        config["model_bytes"] = 500_000
    return settings | {"trials": trials}
