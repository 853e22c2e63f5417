"""The process that speaks for an attempt: it reports, hears verdicts and takes checkpoints."""

from __future__ import annotations

import bisect
import os
import threading
import time
from collections.abc import Mapping
from typing import Any

from hpod.model import codec
from hpod.model.errors import InputError
from hpod.model.messages import Halt, Reported
from hpod.model.names import flatten
from hpod.model.states import Outcome
from hpod.runtime.channel import Channel
from hpod.runtime.ends import TERMINATED, End, TrialEnded
from hpod.runtime.job import Folders, Job
from hpod.runtime.metrics import MOST_REPORT_BYTES, Expected, flat_metrics
from hpod.runtime.session import Session
from hpod.runtime.signals import Signals
from hpod.spec.expressions import parse_expression

_SAVING_SHARE = 0.05
_PATIENT_STEPS = 1000  # in a loop with no other end, for the names that could end it
_HALTS = {
    Halt.STOP.value: End(Outcome.STOPPED),
    Halt.PAUSE.value: End(Outcome.PAUSED),
    Halt.CANCEL.value: End(Outcome.CANCELLED),
    Halt.DROP.value: End(Outcome.CANCELLED),
    "drain": End(Outcome.PREEMPTED, "its worker was told to stop"),
}
_RESUMABLE = (Outcome.PAUSED, Outcome.PREEMPTED)


class Leader(Session):
    def __init__(self, job: Job, channel: Channel, signals: Signals | None) -> None:
        super().__init__(job)
        self._channel = channel
        self._signals = signals
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._stop = parse_expression(job.stop) if job.stop else None
        self._constants = flatten(job.config, ".") if job.stop else {}
        stop_names = sorted(self._stop.names - {"step", *self._constants}) if self._stop else []
        self.expected = Expected(
            dict.fromkeys(stop_names, "The metric in `stop`")
            | dict.fromkeys(self.objectives, "The objective")
        )
        self.expected.note(self.progress.last)
        self.halt: End | None = None
        self._heard = max(job.heard, self.progress.step)
        self._scored_step = self.progress.step if self.objectives[0] in self.progress.last else -1
        self._looped = False
        self._saved_at = time.monotonic()
        self._save_took_s = 0.0
        self._saves = 0

    def note_state(self) -> None:
        with self._lock:
            self._channel.send("stateful")

    def report(self, metrics: Mapping[Any, Any], step: int | None, force: bool) -> None:
        if os.getpid() != self._pid:
            self.warn("A report from a forked child is ignored. Report from the trial's own process.")
            return
        with self._lock:
            # An attempt may resume from a checkpoint that was taken at the trial's last step.
            if not self.ending and self.over and not self._looped:
                self._leave(self._completion())
            if self.ending:
                raise TrialEnded
            self._report(flat_metrics(metrics, self.objectives), step, force, returned=False)

    def report_returned(self, value: Any) -> None:
        if not isinstance(value, Mapping):
            several = len(self.objectives) > 1
            if several and not (isinstance(value, (tuple, list)) and len(value) == len(self.objectives)):
                raise InputError(f"Return a dict with the objectives {', '.join(self.objectives)}.")
            if not several and not hasattr(value, "__float__") and self._scored_step >= 0:
                return  # such as the model, from a function that has reported already
            value = dict(zip(self.objectives, value if several else [value], strict=True))
        with self._lock:
            self._report(flat_metrics(value, self.objectives), None, force=False, returned=True)

    def conclude(self) -> End:
        self.expected.insist()
        return self._completion()

    def listen(self, timeout_s: float | None = 0) -> int:
        """Take in what the supervisor has said. Returns the step that a verdict has cleared, if one came."""
        cleared = -1
        while message := self._channel.receive(timeout_s):
            if message[0] == "go":
                cleared = message[1]
            elif message[0] == "halt" and (self.halt is None or self.halt.outcome in _RESUMABLE):
                self.halt = _HALTS[message[1]]
            timeout_s = 0
        return cleared

    def _report(self, metrics: dict[str, Any], step: int | None, force: bool, returned: bool) -> None:
        progress, holds = self.progress, self.objectives[0] in metrics
        self.state.training_began()
        if step is None:
            # After a loop of steps() has run out, or for what is returned after one, there is no next step.
            settled = (
                self._looped and not self.in_loop and (self.over or self._scored_step < progress.step > 0)
            )
            step = progress.step + (holds and not settled and not self.over)
        advanced = holds and step > self._scored_step
        scored = progress.add(step, metrics, self.job.scoring)
        ruled = self._stop is not None and self._stop_holds()
        final = returned or ruled or (holds and self.over)
        body = codec.pack(Reported(time.time(), step, progress.reports, metrics, advanced, final))
        if len(body) > MOST_REPORT_BYTES:
            raise InputError(
                f"A report may take {MOST_REPORT_BYTES >> 20} MiB. Write large results to trial.dir."
            )
        waits = advanced and not final and self._at_rung(step)
        self._channel.send("report", body, step if waits else None)
        self.expected.note(metrics)
        if advanced:
            self._scored_step = step
        cleared = self.listen()
        while waits and cleared < step and self.halt is None:
            cleared = self.listen(None)
        if returned:
            self._save(best=scored, now=False)
        elif ruled or (final and not self._looped):
            self._settle(self._completion(), scored, force)
        elif final:
            self._settle(None, scored, force, rule=advanced)
        elif holds:
            self._check_endless()
            self._settle(self._interruption(), scored, force)
        else:
            # In the middle of a step the state is not one to resume from, so a pause waits for its end.
            halt = self.halt if self.halt and self.halt.outcome not in _RESUMABLE else None
            self._settle(halt, scored, force, rule=False)

    def _enter_loop(self) -> None:
        self._looped = True
        if self._stop is not None and self.progress.reports and self._stop_holds():
            self._leave(self._completion())

    def _pass_unreported(self, step: int) -> None:
        with self._lock:
            if self.ending:
                raise TrialEnded
            self.progress.step = step
            self.listen()
            self._check_endless()
            self._settle(None if self.over else self._interruption(), scored=False, force=False)

    def _check_endless(self) -> None:
        if self.job.max_steps is None and self.progress.reports >= _PATIENT_STEPS <= self.progress.step:
            self.expected.insist()

    def _at_rung(self, step: int) -> bool:
        heard, rungs = self._heard, self.job.rungs
        self._heard = max(heard, step)
        if rungs is None:
            return step > heard
        return bisect.bisect_right(rungs, step) > bisect.bisect_right(rungs, heard)

    def _stop_holds(self) -> bool:
        assert self._stop is not None
        return self._stop.holds({**self._constants, "step": self.progress.step, **self.progress.last})

    def _completion(self) -> End:
        if self._stop is not None and self._stop_holds():
            return End(Outcome.COMPLETED, f"{self._stop.text} held at step {self.progress.step}")
        self.expected.insist()
        return End(Outcome.COMPLETED, f"it reached max_steps ({self.job.max_steps})" if self.over else "")

    def _interruption(self) -> End | None:
        return self.halt or (TERMINATED if self._signals and self._signals.flagged else None)

    def _settle(self, end: End | None, scored: bool, force: bool, rule: bool = True) -> None:
        """Save if that is called for, and leave if there is an `end`. `rule`: a step is complete."""
        interval_s = max(self.job.every_s, self._save_took_s / _SAVING_SHARE if self.job.every_s else 0)
        due = rule and end is None and not self.over and time.monotonic() - self._saved_at >= interval_s
        self._save(best=scored, now=force or due or (end is not None and end.outcome in _RESUMABLE))
        if end:
            self._leave(end)
        if rule and self.job.ranks:
            self._channel.send("ruling", self.progress.step, None)

    def _leave(self, end: End) -> None:
        self.ending = end
        self._channel.send("ruling", self.progress.step, end)
        raise TrialEnded

    def _save(self, best: bool, now: bool) -> None:
        """A best state that is not due yet is copied all the same, and the supervisor holds it back."""
        best = best and self.job.keeps_best
        if (best or now) and self.state:
            start = time.monotonic()
            self._saves += 1
            folder = Folders(self.job.folder).root / f"save-{os.getpid()}-{self._saves}"
            self.state.save(folder)
            self._channel.send("save", folder.name, self.progress, best, now)
            if now:
                self._saved_at = time.monotonic()
                self._save_took_s = self._saved_at - start
