"""What the callbacks for XGBoost and LightGBM share. A step is a round of boosting."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from hpod.model.errors import InputError
from hpod.runtime.attempt_end import RESUMABLE, TrialEnded
from hpod.runtime.main_rank import MainRank
from hpod.runtime.trial import current_trial

#: Is called at a round that scores, and returns what can give that round's model at any later time.
Remember = Callable[[], Callable[[], bytes]]


def report_round(number: int, metrics: Mapping[str, Any], file: str, remember: Remember | None) -> None:
    """The scoring round's model becomes the checkpoint's `file`. Under `cv` there is none to `remember`."""
    trial = current_trial()
    try:
        trial.report(metrics, step=number)
    except TrialEnded:
        _note(number, file, remember)
        session = trial._session
        # Where another attempt follows, it starts over, and must find no checkpoint to resume from.
        if isinstance(session, MainRank) and session.ending and session.ending.outcome not in RESUMABLE:
            session.saver.write_deferred()
        raise
    _note(number, file, remember)


def _note(number: int, file: str, remember: Remember | None) -> None:
    session = current_trial()._session
    if not isinstance(session, MainRank):
        return
    progress = session.progress
    if progress.fold:
        session.saver.deferred = None  # one fold's model is not the trial's
    elif remember and progress.score_step == number:
        session.saver.deferred = (progress.copy(), functools.partial(_write, file, remember()))


def _write(file: str, model: Callable[[], bytes], folder: Path) -> None:
    (folder / file).write_bytes(model())


def require_evaluation(how: str) -> None:
    """For a training that evaluates nothing. After one that has, it is a final fit on all the data."""
    if not current_trial().step:
        raise InputError(
            f"HpodCallback reports what is evaluated after each round, and nothing is. Pass {how}."
        )
