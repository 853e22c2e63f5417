"""The process that speaks for an attempt, where what the code logs through another library is reported."""

from __future__ import annotations

import math
import os
import re
import time
from collections.abc import Mapping
from typing import Any

from hpod.model.errors import InputError, did_you_mean
from hpod.model.progress import finite
from hpod.runtime import protocol, score_checks
from hpod.runtime.attempt_end import AttemptEnd, TrialEnded
from hpod.runtime.channel import TrialChannel
from hpod.runtime.job import Job
from hpod.runtime.logged_steps import LoggedSteps
from hpod.runtime.main_rank import MainRank
from hpod.runtime.metrics import MOST_METRICS, flat_metrics
from hpod.runtime.signals import Signals
from hpod.runtime.startup.hpod_listen import COUNTED_ROW, OPEN_ROW, SUMMARY

_MOST_NAMES = MOST_METRICS // 2
_NAMES_SHOWN = 40
# Of reports without the objective. Scripts log far more often than anyone would report.
_FREE_ROWS = 1000
_ROWS_PER_S = 5


class ListeningRank(MainRank):
    """Libraries take a step's metrics in several calls, which are put together again."""

    def __init__(self, job: Job, channel: TrialChannel, signals: Signals | None) -> None:
        super().__init__(job, channel, signals)
        self.has_heard_objective = False
        self._objective = self.objectives[0]
        self._steps = LoggedSteps(job, self.warn)
        self._names: dict[str, None] = {}
        self._waiting: dict[str, Any] = {}  # for the objective of their step
        self._in_step: set[str] = set()  # the names that the last step has
        self._last: tuple[int | None, float] | None = None  # the objective's step as given, and its value
        self._source: str | None = None
        self._result: float | None = None  # the objective in a summary
        self._reports_itself = False
        self._began = time.monotonic()
        self._rows = 0

    def hear(self, message: Mapping[str, Any]) -> None:
        """A message of `startup.hpod_listen`. Like `report`, it raises if the trial ends here."""
        if "metrics" not in message or os.getpid() != self._pid:
            return
        with self._lock:
            if self.ending:
                raise TrialEnded
            metrics = self._admit(message["metrics"])
            step = message["step"]
            if message["kind"] == SUMMARY:
                self._result = metrics.pop(self._objective, self._result)
                self._waiting |= metrics
            elif message["kind"] == OPEN_ROW:
                self._waiting |= metrics
            elif self._objective in metrics or self._objective in self._waiting:
                if message["kind"] == COUNTED_ROW:
                    self._steps.count()
                self._hear_objective(metrics, step, message["source"])
            elif metrics:
                self._hear_others(metrics, step)

    def report(self, metrics: Mapping[Any, Any], step: int | None, force: bool) -> None:
        """Code that reports its objective itself is taken at its word from then on."""
        flat = flat_metrics(metrics, self.objectives)
        if self._objective in flat and not self._reports_itself:
            self._reports_itself = True
            self._result = None
            if self.has_heard_objective and self._is_known(flat[self._objective]):
                del flat[self._objective]
                step = None
            elif self.has_heard_objective:
                self.warn(
                    f"{self._objective} is both logged and reported, with different values, and those logged "
                    "before the first report count too. Give the two different names."
                )
        super().report(flat, step, force)

    def report_returned(self, value: Any) -> None:
        self.flush()
        super().report_returned(value)

    def finish(self) -> None:
        self.flush()
        super().finish()

    def conclude(self) -> AttemptEnd:
        self.flush()
        if self._objective not in self.progress.last:
            raise InputError(self._never_logged())
        return super().conclude()

    def completion(self, cut_short: bool) -> AttemptEnd:
        if cut_short and self.over:
            self._steps.note_cut(self.progress.step)
        return super().completion(cut_short)

    def flush(self) -> None:
        """Report what is held, since nothing more will be logged here."""
        with self._lock:
            metrics = self._take_waiting()
            result = metrics.pop(self._objective, self._result)
            self._result = None
            if result is not None and not self._reports_itself and not self._is_known(result):
                if not self.progress.fold and score_checks.ignored_return(self.job, self.progress, result):
                    self.warn(
                        f"The summary gives {self._objective} another value than any step's score. To have "
                        "it alone decide, set `score: last`."
                    )
                metrics[self._objective] = result
                self._has_result = True
                self._check_start(None)
            if metrics:
                self._release_held()
                self._report_last(metrics)

    def _admit(self, metrics: Mapping[str, Any]) -> dict[str, Any]:
        if new := {name: value for name, value in metrics.items() if name not in self._names}:
            room = max(0, _MOST_NAMES - len(self._names))
            self._names |= dict.fromkeys([*list(new)[:room], *filter(self.objectives.__contains__, new)])
            if not self._names.keys() >= new.keys():
                self.warn(f"Only the objective and the first {_MOST_NAMES} names that are logged are kept.")
            elif self._objective not in metrics:
                self.rehearse(protocol.LineRead(str(self.job.listen), new))
        return {name: value for name, value in metrics.items() if name in self._names}

    def _hear_objective(self, metrics: dict[str, Any], given: int | None, source: str) -> None:
        metrics = self._take_waiting() | metrics
        last = (given, metrics[self._objective])
        is_echo = self._reports_itself or (given is not None and last == self._last)
        self._last = last
        self._result = None
        self._in_step = set(metrics)
        if is_echo:
            del metrics[self._objective]
            return self._take(metrics, None, False) if metrics else None
        self.has_heard_objective = True
        self._check_source(source)
        at = "" if given is None else f" at step {given}"
        self.rehearse(protocol.LineRead(f"{self.job.listen}{at}", metrics))
        if self.loops:  # the loop over steps() numbers them
            return self._take(metrics, None, False)
        step = self._steps.number(given, self.progress.step)
        if step not in (None, given) and self.reads is not None:
            self._check_start(None)  # a count goes on from the checkpoint only if the code does
            step = self.progress.step + 1
        self._take(metrics, step, False)

    def _hear_others(self, metrics: dict[str, Any], given: int | None) -> None:
        """Their steps may be in another unit than the objective's, and so never move the trial's."""
        if self._last and given in (None, self._last[0]) and self._in_step.isdisjoint(metrics):
            self._in_step.update(metrics)
            return self._take(metrics, None, False)
        allowed = _FREE_ROWS + _ROWS_PER_S * (time.monotonic() - self._began)
        if self._rows < allowed and not self._waiting.keys().isdisjoint(metrics):
            self._rows += 1
            self._take(self._take_waiting(), None, False)
        self._waiting |= metrics

    def _take_waiting(self) -> dict[str, Any]:
        waiting = self._waiting
        self._waiting = {}
        if self._objective in waiting or self._objective in self._names:
            return waiting
        # Before the objective has come, its parts, such as loss/kl, would be taken for a mistake.
        return {name: each for name, each in waiting.items() if not name.startswith(f"{self._objective}/")}

    def _check_source(self, source: str) -> None:
        first = self._source = source if self._source is None else self._source
        if source == first:
            return
        name = self._objective
        if self.job.listen == "tensorboard":
            one, other = (re.sub(r"\d+", "#", each) for each in (first, source))
            self.warn(
                f"{name} is written to two folders, {one} and {other}, and the values of both count. Name "
                f"the one that you mean in the objective, as in {other}/{name}."
            )
        else:
            self.warn(
                f"{name} is logged to several runs, and the values of all count. For cross-validation, log "
                "the folds under another name, and their mean once."
            )

    def _is_known(self, value: Any) -> bool:
        """Whether it only repeats the last value of the objective, or the score."""
        number = finite(value)
        last = self.progress.last.get(self._objective)
        if number is None:
            return last is not None and finite(last) is None
        known = (finite(last), self.progress.scores.get(self._objective))
        return any(each is not None and math.isclose(each, number, rel_tol=1e-6) for each in known)

    def _never_logged(self) -> str:
        start = f"The objective is {self._objective}, but through {self.job.listen} the trial logged"
        if not self._names:
            deaf = "`python -I`, `-E` or `-S`" if self.job.command else "a process that the function starts"
            return f"{start} no number. Switch that logging on in the script. Nothing is heard from {deaf}."
        names = sorted(self._names)
        shown = ", ".join(names[:_NAMES_SHOWN]) + ", ..." * (len(names) > _NAMES_SHOWN)
        return f"{start} only {shown}." + (did_you_mean(self._objective, names) or " Name one of them.")
