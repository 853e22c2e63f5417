"""Learning curves: read once, extended as reports arrive, and thinned for drawing."""

from __future__ import annotations

import itertools
import math
from array import array
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from hpod.client.reading import BrokerSource
from hpod.model.progress import finite
from hpod.model.trial import Trial
from hpod.results.source import Report

MOST_POINTS = 400
_MOST_TRIALS = 300

Line = dict[str, list[float | None]]


@dataclass
class _History:
    counted: tuple[int, ...] = ()  # by attempt, the messages that have been read
    last: Report | None = None
    series: dict[str, tuple[array[float], array[float]]] = field(default_factory=dict)
    lines: dict[str, Line] = field(default_factory=dict)


class Curves:
    def __init__(self, source: BrokerSource) -> None:
        self._source = source
        self._held: OrderedDict[int, _History] = OrderedDict()

    def line(self, trial: Trial, metric: str) -> Line:
        """Steps as `x` and values as `y`, with None for a value that is not finite."""
        history = self._read(trial)
        if metric not in history.series:
            return {"x": [], "y": []}
        if metric not in history.lines:
            steps, values = history.series[metric]
            places = list(_spread(steps))
            kept = thin(values)
            history.lines[metric] = {"x": [places[i] for i in kept], "y": [finite(values[i]) for i in kept]}
        return history.lines[metric]

    def _read(self, trial: Trial) -> _History:
        counted = tuple(each.counted for each in trial.attempts)
        history = self._held.pop(trial.number, None)
        # A new attempt may start from an earlier step, and so take back reports that were read.
        if history is None or len(history.counted) != len(counted):
            history = _History()
        if history.counted != counted:
            for report in self._source.reports(trial, history.last):
                for name, value in report.metrics.items():
                    if isinstance(value, (int, float)):
                        steps, values = history.series.setdefault(name, (array("d"), array("d")))
                        steps.append(report.step)
                        values.append(math.nan if (number := finite(value)) is None else number)
                history.last = report
            history.counted = counted
            history.lines = {}
        self._held[trial.number] = history
        if len(self._held) > _MOST_TRIALS:
            self._held.popitem(last=False)
        return history


def _spread(steps: Sequence[float]) -> Iterator[float]:
    """Reports without the objective share a step, and are laid out evenly up to the next."""
    for step, group in itertools.groupby(steps):
        size = sum(1 for _ in group)
        yield from (round(step + index / size, 6) for index in range(size))


def thin(values: Sequence[float]) -> Sequence[int]:
    """The indices to draw: both ends, and each stretch's extremes, so that no spike is lost."""
    if len(values) <= MOST_POINTS:
        return range(len(values))
    kept = {0, len(values) - 1}
    width = math.ceil(len(values) / (MOST_POINTS // 2 - 1))
    for start in range(0, len(values), width):
        stretch = range(start, min(start + width, len(values)))
        present = [each for each in stretch if not math.isnan(values[each])] or [start]
        kept |= {min(present, key=values.__getitem__), max(present, key=values.__getitem__)}
    return sorted(kept)
