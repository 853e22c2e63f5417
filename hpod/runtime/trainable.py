"""The class form of training code."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from hpod.model.errors import InputError
from hpod.model.states import Outcome
from hpod.runtime.attempt_end import TrialEnded
from hpod.runtime.session import Session
from hpod.runtime.trial import Trial


class Trainable:
    """Write `setup` and `step`. With `state_dict` and `load_state_dict` it resumes too."""

    #: True runs one process per GPU.
    distributed: ClassVar[bool] = False
    #: Both are set before `setup`.
    trial: Trial
    config: dict[str, Any]

    def setup(self, config: dict[str, Any]) -> None:
        """Build the model. It is called at the start of every attempt."""

    def step(self) -> Mapping[str, Any] | float:
        """Train one step, and return its metrics or the objective. `"done": True` ends the trial."""
        raise InputError(f"{type(self).__name__} needs a method step(self) that returns metrics.")

    def state_dict(self) -> Any:
        return None

    def load_state_dict(self, state: Any) -> None:
        raise InputError(
            f"{type(self).__name__} has state_dict, so it needs load_state_dict(self, state) too."
        )

    def export(self, directory: Path) -> None:
        """Write files to keep. It is called on rank 0, when the trial has completed or was stopped."""


def run(kind: type, trial: Trial, session: Session) -> None:
    if not issubclass(kind, Trainable):
        raise InputError(f"run: the class {kind.__name__} must derive from hpod.Trainable.")
    if kind.distributed and session.job.ranks is None:
        raise InputError(
            f"{kind.__name__}.distributed could not be seen at submit, since it is not a plain True in the "
            "class's own file. Add `resources: {distributed: true}` to the experiment."
        )
    trainable = kind()
    trainable.trial = trial
    trainable.config = session.job.config
    trainable.setup(session.job.config)
    if kind.state_dict is not Trainable.state_dict:
        # Its optimisers hide inside its state, and a trial that inherits that must keep their settings.
        parts = [each for each in vars(trainable).values() if hasattr(each, "load_state_dict")]
        session.state.track({"trainable": trainable}, trial.device, parts)
        session.note_state()
    try:
        for _ in trial.steps():
            result = trainable.step()
            metrics = result if isinstance(result, Mapping) else {session.objectives[0]: result}
            trial.report({} if result is None else metrics)
            if metrics.get("done") is True:
                break
    except TrialEnded:
        if session.ending is None or session.ending.outcome not in (Outcome.COMPLETED, Outcome.STOPPED):
            raise
    if trial.rank == 0 and kind.export is not Trainable.export:
        ending = session.ending
        session.ending = None  # an error in export must fail the attempt
        trainable.export(*[trial.dir][: len(inspect.signature(trainable.export).parameters)])
        session.ending = ending
