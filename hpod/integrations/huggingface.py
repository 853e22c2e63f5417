"""Reporting, stopping and resuming for Hugging Face's Trainer."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path
from typing import Any

from hpod.integrations import trainers
from hpod.model.errors import InputError, import_extra
from hpod.runtime.trial import report

_Callback: Any = import_extra("transformers", "examples", __name__).TrainerCallback
_FOLDER = "trainer"


class HpodCallback(_Callback):  # type: ignore[misc]
    """Reports each evaluation during training, under the Trainer's own names, such as `eval_loss`.

    Pass `resume_from_checkpoint=callback.checkpoint` to `train`.
    """

    def __init__(self) -> None:
        self._logged: dict[str, Any] = {}
        self._evaluated = False
        self._trained = False  # since the last report; `eval_on_start` and a later `evaluate` make no step
        self._forced = False  # the Trainer would not have saved by itself

    @property
    def checkpoint(self) -> str | None:
        """The folder to resume from, or None."""
        return trainers.to_resume(_FOLDER)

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
        trainers.require_resumed(state.global_step, "train(resume_from_checkpoint=callback.checkpoint)")
        if trainers.is_heir():
            _put_back_own_settings(args, parts["optimizer"], parts["lr_scheduler"])
        # It lay in an earlier attempt's working directory.
        if state.best_model_checkpoint and not Path(state.best_model_checkpoint).exists():
            state.best_model_checkpoint = None

    def on_step_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self._trained = trainers.is_tuned()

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
        distributed = sys.modules["torch"].distributed
        if distributed.is_available() and distributed.is_initialized():
            distributed.barrier()  # each rank writes a part of the folder
        if state.is_world_process_zero:
            written, kept = Path(args.output_dir, f"checkpoint-{state.global_step}"), trainers.saved(_FOLDER)
            shutil.rmtree(kept, ignore_errors=True)
            if self._forced and not args.load_best_model_at_end:
                shutil.move(written, kept)
            else:
                shutil.copytree(written, kept)
        metrics, self._logged = self._logged, {}
        self._evaluated = self._trained = self._forced = False
        report(metrics)


def _put_back_own_settings(args: Any, optimizer: Any, schedule: Any) -> None:
    """The Trainer has loaded another trial's; the optimizer's defaults still hold this one's."""
    groups, own = optimizer.param_groups, optimizer.defaults
    parents_rate = groups[0].get("initial_lr", groups[0]["lr"])
    factor = own["lr"] / parents_rate if parents_rate else 1.0
    for index, group in enumerate(groups):
        group.update({name: group[name] * factor for name in ("lr", "initial_lr") if name in group})
        group.update({name: own[name] for name in ("betas", "eps") if name in own})
        if index == 0 or group.get("weight_decay"):  # the Trainer's second group is exempt from decay
            group["weight_decay"] = args.weight_decay
    if hasattr(schedule, "base_lrs"):
        schedule.base_lrs = [rate * factor for rate in schedule.base_lrs]
        schedule._last_lr = [group["lr"] for group in groups]
