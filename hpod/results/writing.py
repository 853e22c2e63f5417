"""Writes a trial's reports to result.json, progress.csv and the event file, in bounded memory."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from hpod.model.kinds import as_json
from hpod.model.trial import Trial
from hpod.results import layout, lines, tensorboard
from hpod.results.formats import replacing
from hpod.results.source import Report

_ELEMENT = "element"
_BUFFER_BYTES = 1 << 18


@dataclass(frozen=True)
class _Written:
    """A report, and the bytes that it took in result.json and in progress.csv."""

    report: Report
    automatic: dict[str, Any]
    sizes: tuple[int, int]


class HistoryFiles:
    """Appends while the trial only gains reports or ends, and otherwise writes the files afresh."""

    def __init__(self, folder: Path, unroll: bool) -> None:
        self._folder = folder
        self._unroll = unroll
        self._shape: object = None
        self._columns: tuple[str, ...] = ()
        self._config = ""
        self._stamper = layout.Stamper()
        self._axis: int | None = None
        self._last: _Written | None = None

    def write(
        self, trial: Trial, config: dict[str, Any], reports: Callable[[Report | None], Iterable[Report]]
    ) -> None:
        """`reports` gives those after one that it gave before, or else all."""
        self._config = json.dumps(as_json(config))
        # `last` has every metric that was ever reported, so the header is known before the first row.
        columns = [*trial.progress.last, *layout.AUTOMATIC, *[_ELEMENT] * self._unroll]
        self._columns = tuple(dict.fromkeys(columns))
        restarts = [(each.ticket, each.from_report) for each in trial.attempts]
        shape = (self._columns, restarts, self._config, trial.progress.reports > 0)
        appending = shape == self._shape
        self._shape = None  # after an error the files are in doubt
        if not appending:
            self._stamper = layout.Stamper()
            self._axis = self._last = None
        with contextlib.ExitStack() as stack:

            def opened(name: str, in_place: bool = False) -> IO[bytes]:
                path = self._folder / name
                if not appending and not in_place:
                    path = stack.enter_context(replacing(path))
                return stack.enter_context(path.open("ab" if appending else "wb", _BUFFER_BYTES))

            results = opened(layout.RESULT)
            table = opened(layout.PROGRESS)
            if not appending:
                table.write(_encoded(lines.csv_header(self._columns)))
            if trial.attempts:
                # In place: TensorBoard keeps the file open, and would never see its replacement.
                events = tensorboard.EventFile(opened(layout.EVENTS, in_place=True), self._axis)
                if not appending:
                    events.begin(trial, trial.params)
                for report, automatic in self._stamper.stamp(trial, reports(self._stamper.previous)):
                    self._add(report, automatic, results, table)
                    events.add(report)
                self._axis = events.axis
                if trial.state.ended:
                    self._mark_done(results, table)
                    events.end(trial)
        self._shape = None if trial.state.ended else shape

    def _add(self, report: Report, automatic: dict[str, Any], results: IO[bytes], table: IO[bytes]) -> None:
        metrics = lines.Texts(report.metrics)
        filled_in = lines.Texts(automatic)
        line = _encoded(lines.result_line(report, metrics, filled_in, self._config))
        rows = map(lines.Texts, _unrolled(report.metrics)) if self._unroll else [metrics]
        cells = _encoded("".join([lines.csv_row(self._columns, each, filled_in) for each in rows]))
        self._last = _Written(report, automatic, (results.write(line), table.write(cells)))

    def _mark_done(self, results: IO[bytes], table: IO[bytes]) -> None:
        """The last report may have been written while the trial still ran."""
        if (last := self._last) and not last.automatic["done"]:
            for file, size in zip((results, table), last.sizes, strict=True):
                file.truncate(file.seek(-size, os.SEEK_END))
            self._add(last.report, last.automatic | {"done": True}, results, table)


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _unrolled(metrics: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """A row for each element of the longest list. Other values are repeated."""
    lists = {name: value for name, value in metrics.items() if isinstance(value, list)}
    for index in range(max([1, *map(len, lists.values())])):
        elements = {name: value[index] if index < len(value) else None for name, value in lists.items()}
        yield {_ELEMENT: index if any(lists.values()) else None, **metrics, **elements}
