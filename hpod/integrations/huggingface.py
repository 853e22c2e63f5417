"""Reporting, stopping and resuming for Hugging Face's Trainer."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path
from typing import Any

from hpod.integrations import trainers
from hpod.integrations.output_folder import own_folder
from hpod.model.errors import InputError, import_extra
from hpod.runtime.trial import current_trial, report

_Callback: Any = import_extra("transformers", "transformers accelerate", __name__).TrainerCallback
_FOLDER = "trainer"


class HpodCallback(_Callback):  # type: ignore[misc]
    """Reports each evaluation during training, under the Trainer's own names, such as `eval_loss`.

    Pass `resume_from_checkpoint=callback.checkpoint` to `train`.

    Set `eval_strategy`, since a step is one evaluation. Resuming needs whole checkpoints, so
    `save_strategy="best"` and `save_only_model` are refused. After a resume, `load_best_model_at_end`
    cannot reach an earlier attempt's model, but `hpod best --checkpoint` can.

    If several trials name one `output_dir` outside their working directories, the first keeps it, as the
    file `.hpod-trial` records. Each later one writes to `trial-NUMBER-SEED` inside it, which
    `trainer.args.output_dir` then names.
    """

    def __init__(self) -> None:
        self._logged: dict[str, Any] = {}
        self._evaluated = False
        self._trained = False  # since the last report; `eval_on_start` and a later `evaluate` make no step
        self._forced = False  # the Trainer would not have saved by itself
        self._over = False  # the trial has made its max_steps

    @property
    def checkpoint(self) -> str | None:
        """The folder to resume from, or None."""
        return trainers.to_resume(_FOLDER)

    def on_init_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if trainers.is_tuned():
            _keep_output_apart(args)

    def on_train_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if not trainers.is_tuned():
            return
        if args.eval_strategy == "no":
            raise InputError('hpod reports evaluations. Set eval_strategy="epoch" or "steps".')
        if args.save_strategy == "best" or args.save_only_model:
            raise InputError(
                'hpod needs a whole checkpoint at each evaluation, which save_strategy="best" and '
                "save_only_model prevent. Remove that setting: hpod keeps the best checkpoint itself."
            )
        _keep_output_apart(args)  # for a callback that was added after the Trainer was made
        trainers.require_resumed(state.global_step, "train(resume_from_checkpoint=callback.checkpoint)")
        if trainers.has_trained() and state.global_step >= state.max_steps:
            trainers.warn_of_second_training()  # it has been given the first one's last checkpoint
        self._over = _is_over_on_rank_zero()
        if trainers.is_heir():
            _put_back_own_settings(args, parts["optimizer"], parts["lr_scheduler"])
        # It lay in an earlier attempt's working directory.
        if state.best_model_checkpoint and not Path(state.best_model_checkpoint).exists():
            state.best_model_checkpoint = None

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        # Resumed from the trial's last step, the Trainer takes one batch before it can be stopped.
        if self._over:
            for group in parts["optimizer"].param_groups:
                for parameter in group["params"]:
                    parameter.grad = None

    def on_step_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self._trained = trainers.is_tuned() and not self._over
        if self._over:
            _stop(control, is_early=state.global_step <= state.max_steps)

    def on_train_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self._trained = False

    def on_log(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if self._trained:
            self._logged.update(parts["logs"])

    def on_evaluate(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        """The report waits for the save, so that it goes with this step's weights."""
        if self._trained:
            self._logged.update(parts["metrics"])
            self._forced |= not control.should_save
            self._evaluated = control.should_save = True

    def on_save(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if not self._evaluated:
            return
        if _has_ranks():
            sys.modules["torch"].distributed.barrier()  # each rank writes a part of the folder
        if state.is_world_process_zero:
            written = Path(args.output_dir, f"checkpoint-{state.global_step}")
            kept = trainers.saved(_FOLDER)
            shutil.rmtree(kept, ignore_errors=True)
            if self._forced and not args.load_best_model_at_end:
                shutil.move(written, kept)
            else:
                shutil.copytree(written, kept)
        metrics = self._logged
        self._logged = {}
        self._evaluated = self._trained = self._forced = False
        report(metrics)
        self._over = _is_over_on_rank_zero()
        if self._over:
            _stop(control, is_early=not control.should_training_stop)


def _has_ranks() -> bool:
    distributed = sys.modules["torch"].distributed
    return bool(distributed.is_available() and distributed.is_initialized())


def _is_over_on_rank_zero() -> bool:
    """Under a launcher that is not hpod, the other ranks count reports and not steps."""
    answer = [trainers.is_over()]
    if _has_ranks():
        sys.modules["torch"].distributed.broadcast_object_list(answer)
    return answer[0]


def _stop(control: Any, is_early: bool) -> None:
    control.should_training_stop = True
    if is_early:
        trainers.cut_short()


def _keep_output_apart(args: Any) -> None:
    named = str(args.output_dir)
    own = own_folder(named, current_trial()._job)
    if own != named:
        args.output_dir = own
        trainers.warn(
            "Several trials have the same output_dir, so each but the first now writes to a folder of its "
            "own inside it, which trainer.args.output_dir names. Use a relative path, or "
            "hpod.current_trial().dir, to keep the files with the trial."
        )


def _put_back_own_settings(args: Any, optimizer: Any, schedule: Any) -> None:
    """The Trainer has loaded another trial's; the optimizer's defaults still hold this one's."""
    groups = optimizer.param_groups
    own = optimizer.defaults
    parents_rate = groups[0].get("initial_lr", groups[0]["lr"])
    factor = own["lr"] / parents_rate if parents_rate else 1.0
    for index, group in enumerate(groups):
        group.update({name: group[name] * factor for name in ("lr", "initial_lr") if name in group})
        group.update({name: own[name] for name in ("betas", "eps") if name in own})
        if index == 0 or group.get("weight_decay"):  # the Trainer's second group is exempt from decay
            group["weight_decay"] = args.weight_decay
    if hasattr(schedule, "base_lrs"):
        schedule.base_lrs = [rate * factor for rate in schedule.base_lrs]
        schedule._last_lr = [group["lr"] for group in groups]  # get_last_lr has no setter
