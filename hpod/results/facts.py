"""What a table can say of a trial, under names that do not depend on the other trials or on the reader."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hpod.model.columns import Fact, Shape
from hpod.model.progress import Objective
from hpod.model.states import FAILURES
from hpod.model.trial import Trial, tag

OWN = "own"
PARAMS = "params"
LAST = "last"
LOW = "low"
HIGH = "high"
RANK = "rank"
NUMBER: Fact = (OWN, "number")
#: `Trial.rank` but for the number, which decides last.
RANKS: tuple[Fact, ...] = ((RANK, "tier"), (RANK, "mean"), (RANK, "own"))


def score_columns(objectives: Sequence[Objective]) -> dict[str, str]:
    return {f"score.{each.name}": each.name for each in objectives} if len(objectives) > 1 else {}


def own(trial: Trial, objectives: Sequence[Objective]) -> dict[str, Any]:
    """The columns that every trial has. Here `updated` is a timestamp, and `code` a revision's number."""
    spread = trial.spread
    scores = trial.progress.scores
    latest = trial.attempts[-1] if trial.attempts else None
    cells = {
        "number": trial.number,
        "state": trial.state.value,
        "score": scores.get(objectives[0].name),
        "step": trial.progress.step,
        "mean": spread and spread.means.get(objectives[0].name),
        "deviation": spread and spread.deviation,
        "runs": spread and spread.runs,
        "reason": trial.reason,
        "attempts": len(trial.attempts),
        "failures": sum(each.outcome in FAILURES for each in trial.attempts),
        "host": latest and latest.host,
        "worker": latest and latest.worker,
        "devices": latest and ",".join(latest.devices),
        "seconds": trial.seconds,
        "updated": trial.updated,
        "seed": trial.seed,
        "configuration": trial.point,
        "feasible": trial.feasible,
        "discarded": trial.discarded,
        "code": trial.revision,
        "tag": tag(trial.number, trial.params),
        "cut_short": trial.cut_short,
    }
    if trial.baseline:
        cells["baseline"] = True
    for column, name in score_columns(objectives).items():
        cells[column] = scores.get(name)
    return cells


def ranks(trials: Sequence[Trial], objectives: Sequence[Objective]) -> dict[Fact, list[Any]]:
    found = [each.rank(objectives) for each in trials]
    return {fact: [each and each[part] for each in found] for part, fact in enumerate(RANKS)}


def in_columns(trials: Sequence[Trial], objectives: Sequence[Objective]) -> dict[Fact, list[Any]]:
    """A trial that lacks a fact has None there."""
    groups = {
        OWN: [own(each, objectives) for each in trials],
        PARAMS: [each.params for each in trials],
        LAST: [each.progress.last for each in trials],
        LOW: [each.progress.low for each in trials],
        HIGH: [each.progress.high for each in trials],
    }
    columns = {
        (group, name): [row.get(name) for row in rows]
        for group, rows in groups.items()
        for name in set().union(*rows)
    }
    return columns | ranks(trials, objectives)


def new_shapes(trials: Sequence[Trial]) -> tuple[Shape, ...]:
    """Of those that have a name which none before them has."""
    params: set[str] = set()
    metrics: set[str] = set()
    numeric: set[str] = set()
    shapes = []
    for trial in trials:
        progress = trial.progress
        if not (
            params >= trial.params.keys()
            and metrics >= progress.last.keys()
            and numeric >= progress.low.keys()
        ):
            shapes.append(Shape.of(trial))
            params.update(trial.params)
            metrics.update(progress.last)
            numeric.update(progress.low)
    return tuple(shapes)


def is_in(fact: Fact, shapes: Sequence[Shape]) -> bool:
    """Whether trials of these shapes have a column for it."""
    group, name = fact
    if group in (OWN, RANK):
        return True
    return any(
        name in (each.params if group == PARAMS else each.metrics if group == LAST else each.numeric)
        for each in shapes
    )
