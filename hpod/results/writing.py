"""Writes a trial's reports to result.json, progress.csv and the event file, in bounded memory."""

from __future__ import annotations

import contextlib
import csv
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from hpod.model.kinds import as_json
from hpod.model.trial import Trial
from hpod.results import layout, tensorboard
from hpod.results.formats import cell, open_text, replacing
from hpod.results.source import Report

_ELEMENT = "element"


class HistoryFiles:
    """Appends while the trial only gains reports, and otherwise writes the files afresh."""

    def __init__(self, folder: Path, unroll: bool) -> None:
        self._folder = folder
        self._unroll = unroll
        self._shape: object = None
        self._stamper = layout.Stamper()
        self._axis: int | None = None

    def write(
        self, trial: Trial, config: dict[str, Any], reports: Callable[[Report | None], Iterable[Report]]
    ) -> None:
        """`reports` gives those after one that it gave before, or else all."""
        config = as_json(config)
        # `last` has every metric that was ever reported, so the header is known before the first row.
        columns = list(dict.fromkeys([*trial.progress.last, *layout.AUTOMATIC, *[_ELEMENT] * self._unroll]))
        restarts = [(each.ticket, each.from_report) for each in trial.attempts]
        shape = (columns, restarts, trial.state.ended, config, trial.progress.reports > 0)
        appending, self._shape = shape == self._shape, None  # after an error the files are in doubt
        if not appending:
            self._stamper, self._axis = layout.Stamper(), None
        with contextlib.ExitStack() as stack:

            def path(name: str) -> Path:
                return (
                    self._folder / name if appending else stack.enter_context(replacing(self._folder / name))
                )

            lines = stack.enter_context(open_text(path(layout.RESULT), "a" if appending else "w"))
            table = csv.writer(
                stack.enter_context(open_text(path(layout.PROGRESS), "a" if appending else "w"))
            )
            events = None
            if trial.attempts:
                # In place: TensorBoard keeps the file open, and would never see its replacement.
                file = (self._folder / layout.EVENTS).open("ab" if appending else "wb")
                events = tensorboard.EventFile(stack.enter_context(file), self._axis)
            if not appending:
                table.writerow(map(cell, columns))
                if events:
                    events.begin(trial, trial.params)
            for report, automatic in self._stamper.stamp(trial, reports(self._stamper.previous)):
                lines.write(layout.result_line(report, automatic, config))
                for row in _unrolled(report.metrics) if self._unroll else [report.metrics]:
                    table.writerow([cell(row.get(name, automatic.get(name))) for name in columns])
                if events:
                    events.add(report)
            if events:
                self._axis = events.axis
                if trial.state.ended:
                    events.end(trial)
        self._shape = shape


def _unrolled(metrics: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """A row for each element of the longest list. Other values are repeated."""
    lists = {name: value for name, value in metrics.items() if isinstance(value, list)}
    for index in range(max([1, *map(len, lists.values())])):
        elements = {name: value[index] if index < len(value) else None for name, value in lists.items()}
        yield {_ELEMENT: index if any(lists.values()) else None, **metrics, **elements}
