"""Live progress: a line for each trial that ends and, on a terminal, a summary that stays below them."""

from __future__ import annotations

import contextlib
import time
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, TextIO

from hpod.client.experiment import Experiment, source_of
from hpod.client.status import Status
from hpod.local import terminal, wording
from hpod.model.errors import BrokerAwayError, HpodWarning
from hpod.model.states import TrialState
from hpod.model.units import count, format_duration
from hpod.results.trial import TrialResult

if TYPE_CHECKING:
    from rich.live import Live

_LINES_AT_ONCE = 10
_RUNNING_SHOWN = 8
_BAR_WIDTH = 24
# Drivers and workers take a moment to start, which is not worth a message.
_WAITING_GRACE_S = 4.0
_HEARTBEAT_S = 60.0
_MOST_EXPLAINED = 10_000  # trials. Reading more would hold up the end


class Progress:
    def __init__(self, stream: TextIO | None, live: bool = True) -> None:
        """Without a stream it shows nothing."""
        self._stream = None if stream is None else terminal.lasting(stream)
        self._may_be_live = live and stream is not None and stream.isatty()
        self._live: Live | None = None
        self._running: dict[int, TrialResult] = {}
        self._told: dict[int, int] = {}  # how many attempts each trial had when its end was shown
        self._past: set[int] = set()  # these had ended before, and may still change as others overtake them
        self._packings: dict[str, str] = {}  # as last shown, by device
        self._warned: set[str] = set()
        self._waiting: tuple[str | None, float, bool] = (None, 0.0, False)  # why, since when, and if said
        self._last_line = time.monotonic()

    def say(self, *lines: str) -> None:
        self._last_line = time.monotonic()
        text = wording.printable("\n".join(lines))
        if self._live and lines:
            self._live.console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)
        elif self._stream and lines:
            print(text, file=self._stream, flush=True)

    def follow(
        self,
        experiment: Experiment,
        new: bool = False,
        timeout: float | None = None,
        tick: Callable[[], None] = lambda: None,
    ) -> Status:
        """Until it has settled, calling `tick` at each look. Past trials are shown only if it is `new`."""
        cursor = 0 if new else None
        try:
            with contextlib.closing(experiment.watch(timeout)) as looks:
                for seen in looks:
                    if isinstance(seen, BrokerAwayError):
                        self._note_waiting(str(seen))
                        continue
                    status = seen
                    if self._stream:
                        with contextlib.suppress(BrokerAwayError):
                            cursor = self._show(experiment, status, cursor)
                    self._warn(status)
                    if not status.settled:
                        tick()
        finally:
            if self._live:
                self._live.stop()
                self._live = None
        return status

    def _show(self, experiment: Experiment, status: Status, cursor: int | None) -> int:
        if cursor is None:
            cursor = source_of(experiment).cursor()
            changed = experiment.trials(*(each for each in TrialState if not each.ended))
            self._past = set(range(sum(status.trials.values())))
        else:
            changed, cursor = experiment.changes(cursor)
        ended = []
        for trial in changed:
            self._running.pop(trial.number, None)
            attempts = len(trial.attempts)
            if trial.state is TrialState.RUNNING:
                self._running[trial.number] = trial
            if not trial.state.ended:
                self._past.discard(trial.number)
            elif trial.number not in self._past and self._told.get(trial.number) != attempts:
                self._told[trial.number] = attempts
                ended.append(trial)
        if len(ended) > _LINES_AT_ONCE:
            self.say(*map(_trial_line, ended[:1]), f"and {len(ended) - 1} more: {_summary(status)}")
        else:
            best = status.best.number if status.best else None
            self.say(*(_trial_line(each, each.number == best) for each in ended))
        self._say_packing(status)
        self._note_waiting(None if status.settled else status.waiting)
        if self._may_be_live and not status.settled:
            self._draw(status)
        elif time.monotonic() - self._last_line > _HEARTBEAT_S and self._running:
            self.say(_summary(status))
        return cursor

    def _say_packing(self, status: Status) -> None:
        for device in status.devices:
            name = f"device {device['label']} on {device['host']}"
            if device["packing"] and device["packing"] != self._packings.get(name):
                self._packings[name] = device["packing"]
                self.say(f"{name}: {device['packing']}")

    def _warn(self, status: Status) -> None:
        """Also where progress is not shown, since a warning may be that the winner is wrong."""
        for warning in status.warnings:
            # Further lines are a tool's output, which a status gives under any one machine that shares it.
            line, _, output = warning.partition("\n")
            is_output_new = output and output not in self._warned
            if line in self._warned and not is_output_new:
                continue
            self._warned.update((line, output))
            text = warning if is_output_new else line
            if self._stream:
                terminal.say(f"warning: {text}")
            else:
                warnings.warn(wording.printable(text), HpodWarning, stacklevel=5)

    def _note_waiting(self, why: str | None) -> None:
        before, since, said = self._waiting
        if why != before:
            since = time.monotonic()
            said = False
        if why and not said and time.monotonic() - since >= _WAITING_GRACE_S:
            self.say(f"waiting: {why}")
            said = True
        self._waiting = (why, since, said)

    def _draw(self, status: Status) -> None:
        from rich.console import Console, Group
        from rich.live import Live
        from rich.text import Text

        if self._live is None:
            console = Console(file=self._stream)
            self._live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
            self._live.start()
        done = round(_BAR_WIDTH * status.ended_trials / status.budget) if status.budget else None
        bar = "" if done is None else f"[{'#' * done:{_BAR_WIDTH}}] "
        lines = [(f"{status.name} {bar}{_summary(status)}", "bold")]
        for trial in [each for _, each in sorted(self._running.items())][:_RUNNING_SHOWN]:
            text = f"step {trial.step}, {wording.scores(trial)}  {wording.settings_line(trial.params)}"
            lines.append((f"  trial {trial.number}: {text}", "dim"))
        if len(self._running) > _RUNNING_SHOWN:
            lines.append((f"  and {len(self._running) - _RUNNING_SHOWN} more", "dim"))
        texts = (
            Text(wording.printable(line, ""), style, no_wrap=True, overflow="ellipsis")
            for line, style in lines
        )
        self._live.update(Group(*texts), refresh=True)

    def conclude(self, experiment: Experiment, status: Status) -> None:
        """The outcome, the best trial and what was learnt. A failure's cause is left to the error."""
        if self._stream is None or status.detail:
            return
        self.say(wording.outcome(status))
        if status.best:
            self.say(*wording.best_lines(experiment.best()))
        elif len(status.minimize + status.maximize) > 1:
            self.say(f"`hpod trials {status.name} --pareto` shows the trials that no other beats.")
        elif status.ended_trials:
            self.say("No trial is best: none that counts has a finite score.")
        if failed := status.trials[TrialState.FAILED.value]:
            self.say(
                f"{count(failed, 'trial')} failed. `hpod show {status.name} TRIAL` says why, and "
                f"`hpod retry {status.name}` runs failed trials again."
            )
        if status.ended_trials > 1:
            self.say(*_explanation(experiment, status))


def _explanation(experiment: Experiment, status: Status) -> list[str]:
    if status.ended_trials > _MOST_EXPLAINED:
        return [f"`hpod explain {status.name}` says what the search has shown."]
    try:
        return wording.explanation_lines(experiment.results().explain())
    except Exception as error:  # the search is done, and its exit code is not to depend on a commentary
        return [f"The search could not be explained ({type(error).__name__}: {error}). Its results stand."]


def _trial_line(trial: TrialResult, best: bool = False) -> str:
    cut = " (cut short)" if trial.cut_short and trial.state is TrialState.COMPLETED else ""
    line = f"trial {trial.number} {trial.state}{cut} at step {trial.step}: {wording.scores(trial)}"
    line += " (best so far)" * best + f"  {wording.settings_line(trial.params)}"
    is_explained = trial.state is TrialState.FAILED or (
        trial.state is TrialState.COMPLETED and not trial.scores
    )
    return line.rstrip() + (f"\n  {trial.reason}" if is_explained and trial.reason else "")


def _summary(status: Status) -> str:
    running = status.trials[TrialState.RUNNING.value]
    text = f"{wording.ended_of_budget(status)} ended, {running} running, {format_duration(status.seconds)}"
    if status.best and status.best.score is not None:
        text += f"; best so far {status.best.score:.6g} (trial {status.best.number})"
    return text
