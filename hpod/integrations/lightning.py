"""Reporting, stopping and resuming for PyTorch Lightning."""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Callable
from typing import Any

from hpod.integrations import trainers
from hpod.model.errors import import_extra
from hpod.runtime.adapters import keeping_hyperparameters
from hpod.runtime.attempt_end import TrialEnded
from hpod.runtime.trial import current_trial, report

# Lightning ships under two names, whose classes do not mix.
_OLD_NAME = "pytorch_lightning" in sys.modules and "lightning.pytorch" not in sys.modules
_package = import_extra("pytorch_lightning" if _OLD_NAME else "lightning.pytorch", "lightning", __name__)
_Callback: Any = _package.Callback
_Checkpoint: Any = _package.callbacks.Checkpoint
_FILE = "lightning.ckpt"


class HpodCallback(_Callback):  # type: ignore[misc]
    """Reports what the module logs after each validation, or after each epoch if there is none.

    Pass `ckpt_path=callback.checkpoint` to `fit`.

    For several devices, ask for them with `resources: {gpus: 2}` and use the strategy `ddp`. Under
    `ddp_spawn` and `ddp_fork` the callback cannot reach the trial. With Lightning's older package name,
    import `pytorch_lightning` before this callback.

    The trial's own checkpoint is loaded with `weights_only=False`, unless you pass `weights_only` to `fit`.
    When hpod stops or pauses the trial, loggers are finalised as `success`.
    """

    def __init__(self) -> None:
        self._own_settings = contextlib.ExitStack()
        self._reported = 0  # the global step
        self._validated = False
        self._epoch_is_over = False
        self._started = False
        current_trial()  # the first process to ask speaks for the trial, so ask before Lightning starts more

    @property
    def checkpoint(self) -> str | None:
        """The file to resume from, or None."""
        return trainers.to_resume(_FILE)

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if stage == "fit":
            others = [each for each in trainer.callbacks if not isinstance(each, _Last)]
            trainer.callbacks = [*others, _Last(self._after_validation, self._after_epoch)]
            self._started = False
            if self.checkpoint:
                _trust(trainer.strategy, self.checkpoint)

    def on_fit_start(self, trainer: Any, pl_module: Any) -> None:
        """The optimizers have been built, and have not been restored yet."""
        if trainers.is_heir():
            for part in (*trainer.optimizers, *(each.scheduler for each in trainer.lr_scheduler_configs)):
                self._own_settings.enter_context(keeping_hyperparameters(part))

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._own_settings.close()
        trainers.require_resumed(trainer.global_step, "fit(..., ckpt_path=callback.checkpoint)")
        self._reported = trainer.global_step
        self._started = True
        self._epoch_is_over = False
        self._stop_if_over(trainer)

    def on_fit_end(self, trainer: Any, pl_module: Any) -> None:
        if not self._started and trainer.ckpt_path and trainers.is_tuned() and trainers.has_trained():
            trainers.warn_of_second_training()  # it has been given the first one's last checkpoint

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        if isinstance(exception, TrialEnded):
            for logger in trainer.loggers:
                _finalize_as_success(logger)

    def on_train_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._epoch_is_over = trainer.is_last_batch or batch_idx + 1 >= trainer.num_training_batches

    def _after_validation(self, trainer: Any) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self._validated = True
            if not self._epoch_is_over:  # else the epoch's own metrics are still to come
                self._report(trainer)

    def _after_epoch(self, trainer: Any) -> None:
        # Between validations Lightning keeps showing the last one's metrics.
        if self._validated or not trainer.enable_validation:
            self._report(trainer)

    def _report(self, trainer: Any) -> None:
        self._validated = False
        # After a resume Lightning may repeat the hooks that followed its checkpoint.
        if trainer.global_step > self._reported and trainers.is_tuned():
            self._reported = trainer.global_step
            trainer.save_checkpoint(trainers.saved(_FILE), weights_only=False)
            report(dict(trainer.callback_metrics))
            self._stop_if_over(trainer)

    def _stop_if_over(self, trainer: Any) -> None:
        # Ranks that Lightning has started count reports and not steps, so rank 0 decides.
        if not trainers.is_tuned() or not trainer.strategy.broadcast(trainers.is_over()):
            return
        if not self._ends_here(trainer):
            trainers.cut_short()
            trainer.should_stop = True
            trainer.fit_loop.min_epochs = 0  # either minimum would overrule the stop
            trainer.fit_loop.epoch_loop.min_steps = None

    def _ends_here(self, trainer: Any) -> bool:
        epochs = trainer.current_epoch + self._epoch_is_over
        if 0 <= trainer.max_steps <= trainer.global_step or 0 <= trainer.max_epochs <= epochs:
            return True
        may_stop = epochs >= (trainer.min_epochs or 0) and trainer.global_step >= (trainer.min_steps or 0)
        return bool(trainer.should_stop and may_stop)


def _trust(strategy: Any, own: str) -> None:
    """From 2.6 on Lightning refuses its own checkpoint if that holds an object, such as a Path."""
    load = strategy.load_checkpoint
    if "weights_only" not in inspect.signature(load).parameters:
        return

    def load_once(path: Any, weights_only: bool | None = None) -> Any:
        del strategy.load_checkpoint
        return load(path, weights_only=False if weights_only is None and str(path) == own else weights_only)

    if "load_checkpoint" not in vars(strategy):
        strategy.load_checkpoint = load_once


def _finalize_as_success(logger: Any) -> None:
    """Lightning is about to finalise it as failed, as after any exception."""

    def finalize_once(status: str) -> None:
        del logger.finalize
        logger.finalize("success")

    logger.finalize = finalize_once


class _Last(_Checkpoint):  # type: ignore[misc]
    """Only a Checkpoint is called after the module's own end of an epoch, which may log the objective.

    It is added late, because Trainer would take one in its list for a ModelCheckpoint.
    """

    def __init__(self, after_validation: Callable[[Any], None], after_epoch: Callable[[Any], None]) -> None:
        self._after_validation = after_validation
        self._after_epoch = after_epoch

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        self._after_validation(trainer)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._after_epoch(trainer)
