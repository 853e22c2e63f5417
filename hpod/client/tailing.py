"""Trials' output as one stream."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator

from hpod.client.experiment import Experiment, source_of
from hpod.client.reading import OutputCursor
from hpod.model.errors import BrokerAwayError
from hpod.model.states import TrialState
from hpod.model.trial import Trial
from hpod.results.trial import record_of

_LONGEST_HELD_LINE = 1 << 16
_WIPE_LINE = b"\x1b[A\x1b[2K"


def tail(experiment: Experiment, number: int | None, follow: bool, width: int = 0) -> Iterator[bytes]:
    """One trial's output, or that of all in whole lines that start with their number.

    `width` is that of a terminal, on which one trial's progress bars can be redrawn while it is followed.
    """
    if number is None:
        return _of_all(experiment, follow)
    if follow:
        return _following(experiment, number, width)
    return source_of(experiment).output(record_of(experiment.trial(number)))


def _following(experiment: Experiment, number: int, width: int) -> Iterator[bytes]:
    source = source_of(experiment)
    cursor = OutputCursor()
    trial = record_of(experiment.trial(number))
    yield from source.output(trial, cursor)
    bars: list[str] = []
    for _ in () if trial.state.ended else experiment.watch():
        with contextlib.suppress(BrokerAwayError):
            trial = record_of(experiment.trial(number))
            lines = b"".join(source.output(trial, cursor))
            unfinished = source.unfinished_output(trial) if width and cursor.at_line_start else b""
            wipe = _WIPE_LINE * len(bars)
            bars = [each[: width - 1] + "\n" for each in unfinished.decode(errors="replace").splitlines()]
            yield wipe + lines + "".join(bars).encode()
            if trial.state.ended:
                return


def _of_all(experiment: Experiment, follow: bool) -> Iterator[bytes]:
    source = source_of(experiment)
    round_cursor = 0
    cursors: dict[int, OutputCursor] = defaultdict(OutputCursor)
    running: dict[int, Trial] = {}
    unfinished_lines: dict[int, bytes] = {}

    def lines(trial: Trial) -> Iterator[bytes]:
        label = b"[%d] " % trial.number
        for piece in source.output(trial, cursors[trial.number] if follow else None):
            *whole, rest = (unfinished_lines.pop(trial.number, b"") + piece).split(b"\n")
            if len(rest) > _LONGEST_HELD_LINE:
                whole.append(rest)
            elif rest:
                unfinished_lines[trial.number] = rest
            yield b"".join(label + each + b"\n" for each in whole)
        if trial.number in unfinished_lines and not (follow and trial.state is TrialState.RUNNING):
            yield label + unfinished_lines.pop(trial.number) + b"\n"

    for _ in experiment.watch() if follow else [None]:
        with contextlib.suppress(*[BrokerAwayError] * follow):
            changed, next_cursor = source.changes(round_cursor)
            quiet = dict(running)
            for trial in changed:
                quiet.pop(trial.number, None)
                running.pop(trial.number, None)
                if trial.state is TrialState.RUNNING:
                    running[trial.number] = trial
                yield from lines(trial)
            for trial in quiet.values():
                yield from lines(trial)
            round_cursor = next_cursor
