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
    """Training code as a class. Write `setup` and `step`; with `state_dict` and its loader it resumes too.

    Attributes:
        distributed: Set it to True in the class to run one process per GPU.
        trial: The running `Trial`. It is set before `setup`.
        config: The trial's parameters and constants. They are set before `setup`.

    Example:
        class Descent(hpod.Trainable):
            def setup(self, config):
                self._x = 1.0

            def step(self):
                self._x -= self.config["lr"] * 2 * self._x
                return {"loss": self._x**2}

        hpod.run(Descent, space={"lr": "uniform(0, 1)"}, minimize="loss", max_steps=10)
    """

    distributed: ClassVar[bool] = False
    trial: Trial
    config: dict[str, Any]

    def setup(self, config: dict[str, Any]) -> None:
        """Build the model. It is called at the start of every attempt.

        Args:
            config: The trial's parameters and constants.
        """

    def step(self) -> Mapping[str, Any] | float:
        """Train one step, and return its metrics or the objective. `"done": True` ends the trial."""
        raise InputError(f"{type(self).__name__} needs a method step(self) that returns metrics.")

    def state_dict(self) -> Any:
        """Return what a checkpoint should hold."""
        return None

    def load_state_dict(self, state: Any) -> None:
        """Restore a checkpoint. It is called after `setup` when the trial resumes.

        Args:
            state: What `state_dict` returned.
        """
        raise InputError(
            f"{type(self).__name__} has state_dict, so it needs load_state_dict(self, state) too."
        )

    def export(self, directory: Path) -> None:
        """Write files to keep. It is called on rank 0, when the trial has completed or was stopped.

        Args:
            directory: The folder to write to, which is `trial.dir`.
        """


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
