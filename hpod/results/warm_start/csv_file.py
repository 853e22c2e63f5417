"""The rows of a CSV file as earlier trials."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any

from hpod.model.errors import InputError
from hpod.model.experiment import EarlierTrial
from hpod.model.states import TrialState
from hpod.model.units import count
from hpod.results.warm_start.cells import Cells, is_blank
from hpod.results.warm_start.found import Found
from hpod.results.warm_start.sheet import Row, read_sheet
from hpod.spec.priors import Choices, Prior
from hpod.spec.settings import Settings
from hpod.spec.values import is_number

# Any other word is taken to mean that the trial was completed. None: it has no result.
_STATES = {
    **dict.fromkeys(("pruned", "stopped"), TrialState.STOPPED),
    **dict.fromkeys(("fail", "failed", "crashed", "error", "errored"), TrialState.FAILED),
    **dict.fromkeys(("running", "waiting", "queued", "pending", "paused", "scheduled"), None),
    **dict.fromkeys(("cancelled", "canceled", "killed", "preempted"), None),
}
_SUMMARY = re.compile(r"(grand |sub)?total|sum|mean|average|avg|median|std", re.IGNORECASE)
_WARNINGS_SHOWN = 3


class _NoNumberError(Exception):
    """A cell holds a remark where a number belongs."""


def read_csv(file: Path, settings: Settings) -> Found:
    return _Reader(file, settings).read()


class _Reader:
    def __init__(self, file: Path, settings: Settings) -> None:
        self._space = settings.space
        self._objectives = settings.objectives
        sheet = read_sheet(file, settings)
        self._rows = sheet.rows
        self._columns = columns = sheet.columns
        used = [*columns.params.values(), *(each.column for each in columns.scores.values())]
        self._cells = Cells((row.cells[at] for row in sheet.rows for at in used), sheet.delimiter)
        self._state = columns.find("state", "status")
        self._step = columns.find("step", "training_iteration")
        self._discarded = columns.find("discarded")
        self._feasible = columns.find("feasible")

    def read(self) -> Found:
        found = Found(notes=self._notes())
        unreadable = []
        for row in self._rows:
            try:
                if trial := self._trial(row):
                    found.trials.append(trial)
            except _NoNumberError as error:
                unreadable.append(f"line {row.line} is left out, since {error}.")
            except InputError as error:
                raise InputError(f"line {row.line}: {error}") from None
        found.warnings = unreadable[:_WARNINGS_SHOWN]
        if unreadable[_WARNINGS_SHOWN:]:
            found.warnings.append(f"{count(len(unreadable) - _WARNINGS_SHOWN, 'more line')} likewise.")
        if left_out := len(self._rows) - len(found.trials):
            found.notes.append(f"left out: {count(left_out, 'row')} without a result")
        return found

    def _notes(self) -> list[str]:
        notes = []
        for objective in self._objectives:
            score = self._columns.scores[objective.name]
            column = f"{'minus ' * (score.sign < 0)}the column {self._columns.names[score.column]}"
            better = "higher" if objective.maximize else "lower"
            notes.append(f"{objective.name} is {column}, and {better} is better")
        return notes

    def _trial(self, row: Row) -> EarlierTrial | None:
        def word(column: int | None) -> str:
            return "" if column is None else row.cells[column].lower()

        state = _STATES.get(word(self._state), TrialState.COMPLETED)
        if state is None or word(self._discarded) == "true" or self._is_summary(row):
            return None
        scores = {} if state is TrialState.FAILED else self._scores(row)
        if state is not TrialState.FAILED and len(scores) < len(self._objectives):
            return None
        if word(self._feasible) == "false":
            scores = {}
        params = self._params(row)
        finite = {name: value for name, value in scores.items() if math.isfinite(value)}
        step = int(word(self._step)) if re.fullmatch(r"[0-9]{1,15}", word(self._step)) else 0
        return EarlierTrial(params, finite, state, step) if params else None

    def _is_summary(self, row: Row) -> bool:
        """Such as the mean of the rows above. A parameter may have `mean` for a value, though."""
        if row is not self._rows[-1] or not _SUMMARY.fullmatch(row.cells[0].rstrip(":")):
            return False
        priors = [self._prior(name) for name, column in self._columns.params.items() if column == 0]
        return all(each and not each.contains(row.cells[0]) for each in priors)

    def _prior(self, name: str) -> Prior | None:
        return self._space[name].prior if name in self._space else None

    def _scores(self, row: Row) -> dict[str, float]:
        scores = {}
        for name, score in self._columns.scores.items():
            text = row.cells[score.column]
            if (number := self._cells.number(text)) is not None:
                scores[name] = score.sign * float(number)
            elif not is_blank(text):
                raise _NoNumberError(f"its {name} is {text[:40]!r} and not a number")
        return scores

    def _params(self, row: Row) -> dict[str, Any]:
        params = {}
        for name, column in self._columns.params.items():
            text = row.cells[column]
            prior = self._prior(name)
            value = self._cells.value(text, prior)
            # An empty cell is a parameter that was not active, unless it stands for a choice such as None.
            if is_blank(text) and not (prior.contains(value) if prior else text.lower() == "none"):
                continue
            if prior and not isinstance(prior, Choices) and not is_number(value):
                raise _NoNumberError(f"its {name} is {text[:40]!r} and not a number")
            params[name] = value
        return params
