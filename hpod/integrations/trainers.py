"""What the callbacks for other libraries' training loops share."""

from __future__ import annotations

from pathlib import Path

from hpod.model.errors import InputError
from hpod.runtime.attempt_end import TrialEnded
from hpod.runtime.trial import current_trial

_SECOND_TRAINING = (
    "HpodCallback follows one training in each trial, and a second trainer has it too. For folds, leave the "
    "callback out and return their mean. For stages, give it only to the last trainer."
)


def is_tuned() -> bool:
    """False where the script runs alone, and nobody would keep a checkpoint."""
    return bool(current_trial()._job.folder)


def is_heir() -> bool:
    """Whether the checkpoint was made with other hyperparameters, which must not come with it."""
    return current_trial()._job.inherited


def is_over() -> bool:
    """Whether the trial has made its `max_steps`."""
    return is_tuned() and current_trial()._session.over


def has_trained() -> bool:
    """Whether this attempt has made a step."""
    return current_trial().step > current_trial()._job.progress.step


def cut_short() -> None:
    """The trainer is being stopped before its own end."""
    current_trial()._session.cut_short()


def warn(text: str) -> None:
    current_trial()._session.warn(text)


def warn_of_second_training() -> None:
    warn(_SECOND_TRAINING)


def saved(name: str) -> Path:
    return current_trial().checkpoint_dir / name


def to_resume(name: str) -> str | None:
    return str(saved(name)) if is_tuned() and saved(name).exists() else None


def require_resumed(global_step: int, call: str) -> None:
    """Training from scratch would put untrained weights under the later steps' numbers."""
    step = current_trial().step
    if global_step or not step or not is_tuned():
        return
    if not has_trained():
        raise InputError(f"The trial resumes after step {step}, but the trainer starts afresh. Call {call}.")
    if not is_over():
        raise InputError(_SECOND_TRAINING)
    # The code after this trainer would take its untrained model for a result.
    warn_of_second_training()
    cut_short()
    raise TrialEnded
