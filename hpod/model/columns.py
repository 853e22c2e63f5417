"""A large experiment's trials stored again by column, so that a query reads only what it names."""

from __future__ import annotations

from dataclasses import dataclass

from hpod.model.progress import Objective
from hpod.model.trial import Trial

#: A group, such as the parameters, and a name in it.
Fact = tuple[str, str]


@dataclass(frozen=True)
class Shape:
    """The names that a trial has values for."""

    number: int
    params: tuple[str, ...]
    metrics: tuple[str, ...]
    numeric: tuple[str, ...]  # the metrics that have a lowest and a highest value

    @classmethod
    def of(cls, trial: Trial) -> Shape:
        return cls(trial.number, tuple(trial.params), tuple(trial.progress.last), tuple(trial.progress.low))


@dataclass(frozen=True)
class Segment:
    """Some trials as they once stood. It never changes: a later segment has those that did."""

    id: str
    size: int
    shapes: tuple[Shape, ...]  # enough of them to give all its names


@dataclass(frozen=True)
class ColumnIndex:
    round: int  # it has all that the rounds before this one did
    objectives: tuple[Objective, ...]  # which its scores and ranks are of
    segments: tuple[Segment, ...]
