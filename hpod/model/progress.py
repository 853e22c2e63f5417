"""Objectives, and what a trial's reports add up to. This is the only place that computes a score."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Objective:
    name: str
    maximize: bool = False

    def loss(self, value: float | None) -> float:
        """The value turned so that lower is better. What is missing or not finite is infinitely bad."""
        if value is None or not math.isfinite(value):
            return math.inf
        return -value if self.maximize else value

    def value(self, loss: float) -> float:
        """Undo `loss`."""
        return -loss if self.maximize else loss


@dataclass(frozen=True)
class Scoring:
    objectives: tuple[Objective, ...]
    mean_of_last: int | None = None  # None: the best value; 1: the last


def finite(value: object) -> float | None:
    """The value if it is a finite number."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return float(value) if isinstance(value, int) and value.bit_length() < 1000 else None


@dataclass(slots=True)
class Progress:
    """A checkpoint carries a copy, so that a trial that resumes counts no step twice."""

    step: int = 0
    reports: int = 0
    last: dict[str, Any] = field(default_factory=dict)
    low: dict[str, float] = field(default_factory=dict)
    high: dict[str, float] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    score_step: int | None = None
    at_score: dict[str, float] = field(default_factory=dict)  # the numbers that belong to that step
    recent: dict[str, list[float]] = field(default_factory=dict)
    early: list[str] = field(default_factory=list)  # metrics that come before the objective in a step
    fold: int = 0  # how often the steps have begun again, as in cross-validation

    def copy(self) -> Progress:
        values = (getattr(self, name) for name in self.__slots__)
        copies: list[Any] = [each.copy() if isinstance(each, (dict, list)) else each for each in values]
        return Progress(*copies)

    def for_late_state(self) -> Progress:
        """To go with a state that was taken when the code had ended, and may have changed since its score."""
        late = self.copy()
        late.score_step = None
        return late

    @property
    def is_of_late_state(self) -> bool:
        return self.score_step is None and bool(self.scores)

    def add(self, step: int, metrics: Mapping[str, Any], scoring: Scoring, decisive: bool = False) -> bool:
        """Count one report. True if it is the one that the score now comes from.

        A `decisive` value is the score, whatever was reported before it.
        """
        self.step = step
        self.reports += 1
        first = scoring.objectives[0].name
        if first not in self.last and first not in metrics:
            self.early += [name for name in metrics if name not in self.last]
        self.last.update(metrics)
        numbers = {name: number for name, value in metrics.items() if (number := finite(value)) is not None}
        for name, number in numbers.items():
            if number < self.low.get(name, math.inf):
                self.low[name] = number
            if number > self.high.get(name, -math.inf):
                self.high[name] = number
        scored = False
        for objective in scoring.objectives:
            if metrics.get(objective.name) is not None:
                scored |= self._score(
                    objective, numbers.get(objective.name), 1 if decisive else scoring.mean_of_last
                )
        if scored and (first in metrics or step != self.score_step):
            self.score_step = step
            self.at_score = numbers
            for name in self.early:
                if (number := finite(self.last[name])) is not None:
                    numbers[name] = number
        elif step == self.score_step and first not in metrics:
            self.at_score = numbers | self.at_score
        return scored

    def _score(self, objective: Objective, value: float | None, mean_of_last: int | None) -> bool:
        """`value` is None if it is not finite."""
        name = objective.name
        if mean_of_last is None:
            if value is None or objective.loss(value) >= objective.loss(self.scores.get(name)):
                return False
            self.scores[name] = value
        elif value is None:  # it has diverged, and its earlier values are not its last
            self.scores.pop(name, None)
            self.recent.pop(name, None)
            return False
        else:
            recent = self.recent[name] = [*self.recent.get(name, ()), value][-mean_of_last:]
            self.scores[name] = math.fsum(each / len(recent) for each in recent)
        return True
