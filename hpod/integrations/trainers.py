"""What the callbacks for other libraries' training loops share."""

from __future__ import annotations

from pathlib import Path

from hpod.model.errors import InputError
from hpod.runtime.trial import current_trial


def is_tuned() -> bool:
    """False where the script runs alone, and nobody would keep a checkpoint."""
    return bool(current_trial()._job.folder)


def is_heir() -> bool:
    """Whether the checkpoint was made with other hyperparameters, which must not come with it."""
    return current_trial()._job.inherited


def saved(name: str) -> Path:
    return current_trial().checkpoint_dir / name


def to_resume(name: str) -> str | None:
    return str(saved(name)) if is_tuned() and saved(name).exists() else None


def require_resumed(global_step: int, call: str) -> None:
    """Training from scratch would put untrained weights under the later steps' numbers."""
    if (step := current_trial().step) and not global_step and is_tuned():
        raise InputError(f"The trial resumes after step {step}, but the trainer starts afresh. Call {call}.")
