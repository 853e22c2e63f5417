"""A Weights & Biases run for each trial, written by the driver."""

from __future__ import annotations

import dataclasses
import os
import shutil
from pathlib import Path
from typing import Any

import platformdirs

from hpod.model.callbacks import Callback, CallbackTrial, Trials
from hpod.model.errors import InputError, import_extra
from hpod.model.kinds import as_json
from hpod.model.states import TrialState


@dataclasses.dataclass
class _Open:
    run: Any
    params: dict[str, Any]
    has_axis: bool = False


# By id. An update builds the callback anew in the same process, where W&B refuses a second run of an id.
_OPEN: dict[str, _Open] = {}


class WandbCallback(Callback):
    """`options` go to `wandb.init`: `project`, `entity`, `group`, `tags`, `mode`, `dir` and so on."""

    def __init__(self, **options: Any) -> None:
        if own := sorted(options.keys() & {"id", "config", "resume", "reinit", "settings"}):
            raise InputError(f"the wandb callback sets {own[0]} itself, for each trial. Remove it.")
        self._options = options

    def setup(self, *_: Any, **info: Any) -> None:
        self._experiment = info["experiment"]
        self._experiment_id = info["experiment_id"]
        # Not a trial's own folder, which does not outlast a driver with what W&B has yet to write to it.
        self._folder = Path(platformdirs.user_cache_dir("hpod"), "wandb", self._experiment_id)
        self._offline = self._options.get("mode", os.environ.get("WANDB_MODE")) in ("offline", "dryrun")
        import_extra("wandb", "wandb", "The wandb callback")

    def _id(self, trial: CallbackTrial) -> str:
        return f"{self._experiment_id}-{trial.number}"

    def _open(self, trial: CallbackTrial) -> _Open:
        """Opened at any hook, since a driver that takes over has heard no start."""
        if self._id(trial) not in _OPEN:
            wandb = import_extra("wandb", "wandb", "The wandb callback")
            self._folder.mkdir(parents=True, exist_ok=True)
            defaults = {
                "project": os.environ.get("WANDB_PROJECT", "hpod"),
                "group": self._experiment,
                "name": f"{self._experiment}-{trial.number}",
                "dir": str(self._folder),
            }
            # The console, machine and code at hand are the driver's, and say nothing about the trial.
            settings = wandb.Settings(
                console="off",
                silent=True,
                symlink=False,
                disable_git=True,
                x_disable_stats=True,
                x_disable_meta=True,
                x_save_requirements=False,
            )
            run = wandb.init(
                **defaults | self._options,
                id=self._id(trial),
                config=as_json(trial.config),
                resume=None if self._offline else "allow",
                reinit="create_new",
                settings=settings,
            )
            _OPEN[self._id(trial)] = _Open(run, trial.params)
        return _OPEN[self._id(trial)]

    def on_trial_start(self, iteration: int, trials: Trials, trial: CallbackTrial, **info: Any) -> None:
        opened = self._open(trial)
        if trial.params != opened.params:  # a scheduler has changed them
            opened.run.config.update(as_json(trial.config), allow_val_change=True)
            opened.params = trial.params

    def on_trial_result(
        self, iteration: int, trials: Trials, trial: CallbackTrial, result: dict[str, Any], **info: Any
    ) -> None:
        opened = self._open(trial)
        numbers = {name: value for name, value in info["metrics"].items() if isinstance(value, (int, float))}
        # W&B's own step must rise with each row, which a second report in a step or a retry would break.
        if not opened.has_axis:
            axis = "timesteps_total" if "timesteps_total" in numbers else "step"
            opened.run.define_metric("*", step_metric=axis)
            opened.has_axis = True
        opened.run.log({"step": result["step"]} | numbers)

    def on_trial_complete(self, iteration: int, trials: Trials, trial: CallbackTrial, **info: Any) -> None:
        self._finish(trial)

    def on_trial_error(self, iteration: int, trials: Trials, trial: CallbackTrial, **info: Any) -> None:
        self._finish(trial)

    def _finish(self, trial: CallbackTrial) -> None:
        run = self._open(trial).run
        del _OPEN[self._id(trial)]
        run.summary.update({"hpod/state": str(trial.state), "hpod/score": trial.score})
        run.finish(exit_code=int(trial.state is TrialState.FAILED))
        for part in self._folder.glob(f"wandb/offline-run-*-{self._id(trial)}"):
            shutil.copytree(
                part, trial.dir / part.name, ignore=shutil.ignore_patterns("logs", "tmp"), dirs_exist_ok=True
            )

    def on_experiment_end(self, trials: Trials, **info: Any) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
