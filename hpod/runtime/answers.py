"""The values that a trial gets when it asks for parameters as it runs."""

from __future__ import annotations

import random
from typing import Any

from hpod.model.errors import InputError, did_you_mean
from hpod.model.names import ABSENT, find
from hpod.model.ranges import Range
from hpod.runtime.job import Job
from hpod.spec.limits import MAX_PARAMETERS
from hpod.spec.ranges import prior_of
from hpod.spec.values import brief, is_number

# Code that was written for random draws may fail on the very bound of a range, as with a dropout of 1.
_MARGIN = 1e-6


class Answers:
    """They follow from the job alone, so every rank and every attempt gets the same ones."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self.given: dict[str, Any] = {}

    def declared(self, name: str) -> Any:
        """What the experiment's own space or constants say, or `ABSENT`."""
        value = find(self._job.config, name)
        return ABSENT if isinstance(value, dict) and name not in self._job.declared else value

    def choose(self, name: str, asked: Range) -> Any:
        if len(self.given) >= MAX_PARAMETERS:
            raise InputError(f"a trial may ask for {MAX_PARAMETERS} parameters.")
        prior = prior_of(asked)
        if name in self._job.answers:
            value = prior.coerce(self._job.answers[name])
            # A user's own number may lie outside the range.
            if prior.contains(value) or (asked.choices is None and is_number(value)):
                return value
            raise InputError(
                f"it was to be {brief(value)}, which is not in {prior.text}. Change one of them."
            )
        offered = prior.coerce(self._job.offers.get(name, ABSENT))
        if offered is not ABSENT and prior.contains(offered):
            if prior.size is None and offered in (asked.low, asked.high):
                return prior.from_unit(_MARGIN if offered == asked.low else 1 - _MARGIN)
            return offered
        seed = self._job.configuration and f"{self._job.configuration}:{name}"
        return prior.from_unit(random.Random(seed).random())

    def unused(self) -> str | None:
        """Values of other branches may go unused in correct code, so only a likely misspelling counts."""
        others = self.given.keys() - self._job.answers.keys()
        for name in sorted(self._job.answers.keys() - self.given.keys()):
            advice = did_you_mean(name, others)
            if advice or self.given.keys().isdisjoint(self._job.answers):
                fix = advice or " Remove it, or add it to the space."
                return f"A trial was given a value for {name}, but never asked for that.{fix}"
        return None
