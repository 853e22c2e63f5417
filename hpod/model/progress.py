"""Objectives, and what a trial's reports add up to. This is the only place that computes a score."""

from __future__ import annotations

import copy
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
    at_score: dict[str, float] = field(default_factory=dict)  # the numbers reported in that step
    recent: dict[str, list[float]] = field(default_factory=dict)

    def copy(self) -> Progress:
        return Progress(*(copy.copy(getattr(self, name)) for name in self.__slots__))

    def add(self, step: int, metrics: Mapping[str, Any], scoring: Scoring) -> bool:
        """Count one report. True if it is the one that the score now comes from."""
        self.step = step
        self.reports += 1
        self.last.update(metrics)
        numbers = {name: number for name, value in metrics.items() if (number := finite(value)) is not None}
        for name, number in numbers.items():
            if number < self.low.get(name, math.inf):
                self.low[name] = number
            if number > self.high.get(name, -math.inf):
                self.high[name] = number
        scored = False
        for objective in scoring.objectives:
            if objective.name in numbers:
                scored |= self._score(objective, numbers[objective.name], scoring.mean_of_last)
        if scored:
            self.score_step, self.at_score = step, numbers
        return scored

    def _score(self, objective: Objective, value: float, mean_of_last: int | None) -> bool:
        name = objective.name
        if mean_of_last is not None:
            recent = self.recent[name] = [*self.recent.get(name, ()), value][-mean_of_last:]
            self.scores[name] = math.fsum(each / len(recent) for each in recent)
        elif objective.loss(value) < objective.loss(self.scores.get(name)):
            self.scores[name] = value
        else:
            return False
        return True
