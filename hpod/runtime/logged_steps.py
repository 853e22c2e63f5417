"""From the steps that a script gives its logging library to the trial's."""

from __future__ import annotations

import enum
from collections.abc import Callable

from hpod.runtime.job import Job

_FEW_STEPS = 10


class _Unit(enum.Enum):
    LIBRARY = enum.auto()  # the step as it is given
    COUNT = enum.auto()  # each new step that is given is the next
    NONE = enum.auto()  # the script gives none


class LoggedSteps:
    """The unit is settled by the first steps of the objective, and kept."""

    def __init__(self, job: Job, warn: Callable[[str], None]) -> None:
        self._job = job
        self._warn = warn
        self._objective = job.scoring.objectives[0].name
        # W&B's hyperband counts how often the metric is logged, and so do the rungs of an imported sweep.
        is_sweep = job.listen == "wandb" and job.names_scheduler and job.max_steps is None
        self._unit = _Unit.COUNT if is_sweep else None
        self._given: int | None = None
        self._made = 0

    def count(self) -> None:
        """The steps to come are a trainer's batches, which the script has not chosen for its steps."""
        self._unit = self._unit or _Unit.COUNT

    def number(self, given: int | None, done: int) -> int | None:
        """The step of a value of the objective, after `done` steps. None is the next."""
        before = self._given
        if given is None and not self._made:
            self._unit = _Unit.NONE
        if given is None or self._unit is _Unit.NONE:
            self._made += 1
            return None
        self._given = given
        self._made += given != before
        if self._unit is None and given > done:
            self._unit = self._choose(given - done)
        if self._unit is not _Unit.COUNT:
            return given
        if before is None or given > before:
            return done + 1
        return done if given == before else 1

    def note_cut(self, step: int) -> None:
        """The script was ended at `max_steps`, where it trained on."""
        is_uneven = step != self._job.max_steps and self._made <= _FEW_STEPS
        is_lone = self._made <= 2 < step and not self._job.progress.reports
        if self._unit is _Unit.LIBRARY and (is_uneven or is_lone):
            self._warn(
                f"max_steps counts the steps that the script gives {self._job.listen}, not its epochs, so a "
                f"trial was cut short after only a few values of {self._objective}. Set it to a step at "
                "which that is logged, or leave it out."
            )

    def _choose(self, stride: int) -> _Unit:
        job = self._job
        key = "max_steps" if job.max_steps else "step_budget"
        limit = job.max_steps or job.step_budget
        if limit is None or stride <= limit:
            return _Unit.LIBRARY
        self._warn(
            f"The first step at which {self._objective} is logged is already past {key}, so such a trial's "
            f"steps count how often it is logged. To go by the steps that {job.listen} is given, raise {key}."
        )
        return _Unit.COUNT
