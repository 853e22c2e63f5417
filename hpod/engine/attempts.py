"""What the messages of the result queue mean for a trial."""

from __future__ import annotations

from hpod.engine import health
from hpod.engine.guarded_scheduler import GuardedScheduler
from hpod.engine.lifecycle import SOLO_AFTER_LOSSES, Lifecycle
from hpod.engine.phases import ExperimentEvent, Stage
from hpod.engine.state import State
from hpod.model.messages import (
    Asked,
    Ended,
    Halt,
    Message,
    Reported,
    Saved,
    Started,
    Unreadable,
    Verdict,
    Warned,
)
from hpod.model.names import flatten
from hpod.model.plugins import Result
from hpod.model.progress import finite
from hpod.model.states import Outcome, TrialEvent, TrialState
from hpod.model.trial import Attempt, Fate, Trial

_HALTED = (Outcome.STOPPED, Outcome.PAUSED, Outcome.CANCELLED)
_VAIN_ATTEMPTS = 3
_WORTH_SAVING_S = 60.0


class Attempts:
    def __init__(self, state: State, lifecycle: Lifecycle, scheduler: GuardedScheduler) -> None:
        self._state = state
        self._lifecycle = lifecycle
        self._scheduler = scheduler

    def apply(self, message: Message, drained: bool) -> bool:
        """False if it must wait for an earlier message of its ticket, unless `drained`: none will come."""
        state = self._state
        body = message.body
        if not (
            0 <= message.trial < len(state.trials)
            and 0 < message.ticket <= state.trials[message.trial].tickets
        ):
            if not isinstance(body, Unreadable):
                state.warn(f"Message {message.id} was set aside: it names no trial that was ordered.")
            return True
        trial = state.trials[message.trial]
        attempt = trial.attempt(message.ticket)
        expected = attempt.counted if attempt else 0
        if message.sequence < expected:
            return True
        if trial.work is None or trial.work.ticket != message.ticket:
            self._supersede(trial, attempt, message)
            return True
        if attempt and message.supervisor != attempt.supervisor:
            self._lose_to_second_claim(trial)
            self._supersede(trial, attempt, message)
            return True
        if message.sequence > expected and not drained:
            return False
        state.touch(trial.number)
        if attempt is None:
            attempt = self._start(trial, message)
        attempt.counted = message.sequence + 1
        if isinstance(body, Reported):
            self._report(trial, attempt, body)
        elif isinstance(body, Asked):
            self._note_answers(trial, body)
        elif isinstance(body, Saved):
            self._save(trial, body)
        elif isinstance(body, Warned):
            state.warn(body.text)
        elif isinstance(body, Ended):
            self._end(trial, attempt, body)
        return True

    def lose(self, trial: Trial, cause: str = "was lost") -> None:
        """The holder of its open ticket is gone."""
        state = self._state
        attempt = state.running_attempt(state.touch(trial.number))
        self._lifecycle.withdraw(trial)
        if attempt:
            attempt.outcome = Outcome.LOST
            attempt.ended = state.round.time
            attempt.reason = f"worker {attempt.worker} on {attempt.host} {cause}"
            self._lifecycle.close(trial, attempt)
        elif trial.losses_in_a_row < SOLO_AFTER_LOSSES:
            # It may have killed its supervisor before its start was posted. A solo trial's start is awaited.
            trial.losses_in_a_row += 1

    def _lose_to_second_claim(self, trial: Trial) -> None:
        """An older supervisor can claim a ticket that is held. The messages of the two runs must not mix."""
        self._state.warn(
            "Two workers took the same trial, so both runs are void. Upgrade hpod on all workers."
        )
        self.lose(trial, "ran it at the same time as another")

    def _new_attempt(self, trial: Trial, message: Message) -> Attempt:
        started = message.body
        if not isinstance(started, Started):  # it was unreadable
            started = Started(self._state.round.time, message.supervisor, "an unknown host")
        place = (started.worker, started.host, started.devices, started.pid)
        attempt = Attempt(message.ticket, message.supervisor, *place, started.time, trial.revision)
        attempt.threads = started.threads
        trial.attempts.append(attempt)
        trial.attempts.sort(key=lambda each: each.ticket)
        return attempt

    def _start(self, trial: Trial, message: Message) -> Attempt:
        assert trial.work is not None
        attempt = self._new_attempt(trial, message)
        # What an earlier attempt reported after this checkpoint is about to be reported again.
        trial.progress = trial.work.progress.copy()
        attempt.from_step = trial.progress.step
        attempt.from_report = trial.progress.reports
        trial.move(TrialEvent.START)
        self._state.emit("start", trial.number, restored=trial.work.checkpoint is not None)
        return attempt

    def _supersede(self, trial: Trial, attempt: Attempt | None, message: Message) -> None:
        state = self._state
        body = message.body
        if isinstance(body, Started) and attempt is None:
            attempt = self._new_attempt(state.touch(trial.number), message)
            attempt.outcome = Outcome.SUPERSEDED
            attempt.ended = body.time
            attempt.reason = "it started after its work was withdrawn"
            state.round.verdicts.append(
                Verdict(trial.number, message.ticket, message.supervisor, halt=Halt.DROP)
            )
        elif isinstance(body, Saved):
            state.let_go(body.checkpoint.blob)
        elif isinstance(body, Ended):
            for blob in filter(None, (body.files, body.outputs)):
                state.let_go(blob)
            if attempt and attempt.outcome is Outcome.LOST:
                state.touch(trial.number)
                attempt.outcome = Outcome.SUPERSEDED
                attempt.usage = body.usage
                attempt.reason += f"; its end ({body.outcome}) came after it had been replaced"

    def _note_answers(self, trial: Trial, asked: Asked) -> None:
        state = self._state
        trial.params = trial.params | asked.params
        trial.asked = trial.asked | asked.ranges
        trial.answers = {name: each for name, each in trial.answers.items() if name not in asked.params}
        trial.offers = {name: each for name, each in trial.offers.items() if name not in asked.params}
        if asked.returns_score:
            trial.returns_score = True
            state.note_scores_at_end()
        if state.standing.discovers:
            return
        state.standing.discovers = True
        if state.settings.searcher.name.lower() == "grid" and asked.params:
            state.warn(f"A grid sweeps only what `space` lists. Add {', '.join(asked.params)} there.")
        if state.machine.stage is Stage.DRAINING:  # the space seemed to have no further point
            state.machine.move_stage(ExperimentEvent.UPDATE)

    def _report(self, trial: Trial, attempt: Attempt, report: Reported) -> None:
        state = self._state
        settings = self._state.settings
        if report.index == 1 and trial.progress.reports:
            _start_over(trial, attempt)
        if trial.returns_score:
            trial.step_losses = trial.losses(settings.objectives) if report.decisive else ()
        trial.progress.add(report.step, report.metrics, settings.scoring, report.decisive)
        trial.progress.fold = report.fold
        if report.fold:
            state.note_scores_at_end()
        if not attempt.reported:
            attempt.reported = True
            health.note_first_report(state, trial, attempt)
        if settings.metric_constraints:
            progress = trial.progress
            values = flatten(settings.config, ".") | trial.params | progress.last | progress.at_score
            trial.feasible = all(each.holds(values) for each in settings.metric_constraints)
        # After a resume, steps that an earlier attempt made are not counted, judged or announced again.
        fresh = report.advanced and report.step > trial.heard
        rung = None
        if fresh:
            rung = None if trial.confirming else self._scheduler.rung(trial.heard, report.step)
            state.standing.steps += report.step - trial.heard
            trial.heard = report.step
        if fresh or (not report.advanced and report.step >= trial.heard):
            details = {"fresh": fresh, "final": report.final, "rung": rung, "time": report.time}
            details["index"] = report.index
            state.emit("result", trial.number, step=report.step, metrics=report.metrics, **details)
        if report.advanced and trial.owed_pause is not None and (fresh or report.step == trial.heard):
            self._lifecycle.park(trial, trial.owed_pause)
        elif fresh and not trial.confirming:
            self._judge(trial, report, rung)
        elif (
            report.advanced and trial.owed_pause is not None and report.step < trial.heard and not trial.fate
        ):
            state.tell(trial, cleared=report.step)

    def _judge(self, trial: Trial, report: Reported, rung: int | None) -> None:
        objectives = self._state.settings.objectives
        if rung is not None and self._scheduler.steps is not None:
            first, *others = trial.losses(objectives)
            trial.rungs = trial.rungs | {rung: first}
            if others:
                trial.other_rungs = trial.other_rungs | {rung: tuple(others)}
        if report.final or (trial.fate and trial.fate.state.ended) or trial.parked:
            return
        loss = objectives[0].loss(finite(report.metrics.get(objectives[0].name)))
        decision = self._scheduler.on_result(
            trial.view(objectives), Result(report.step, report.metrics, loss, rung)
        )
        if decision is None or decision.action == "continue" or trial.baseline:
            # A trial that was told to pause waits for that instead.
            # One that began before an update still waits at the rungs that there were then.
            is_outdated = trial.revision != self._state.standing.revision
            if (rung is not None or is_outdated) and trial.fate is None:
                self._state.tell(trial, cleared=report.step)
            return
        reason = (
            str(decision.reason) or f"the {self._scheduler.name} said {decision.action} at step {report.step}"
        )
        if decision.action == "stop":
            self._lifecycle.halt(trial, Fate(TrialState.STOPPED, reason), Halt.STOP)
        else:
            self._lifecycle.park(trial, reason)

    def _save(self, trial: Trial, saved: Saved) -> None:
        checkpoint = saved.checkpoint
        self._state.let_go(checkpoint.blob)
        if saved.best:
            trial.best = checkpoint
        # A best state that the throttle held back may be older than the latest one.
        is_newest = trial.latest is None or checkpoint.progress.reports >= trial.latest.progress.reports
        if is_newest and not (checkpoint.progress.fold or checkpoint.progress.is_of_late_state):
            if trial.latest is None or checkpoint.progress.reports > trial.latest.progress.reports:
                trial.losses_in_a_row = 0
            trial.latest = checkpoint
            trial.inherited = False
        self._state.emit("save", trial.number, step=checkpoint.progress.step, size=checkpoint.blob.size)

    def _end(self, trial: Trial, attempt: Attempt, ended: Ended) -> None:
        state = self._state
        standing = self._state.standing
        attempt.outcome = ended.outcome
        attempt.ended = ended.time
        attempt.usage = ended.usage
        attempt.reason = ended.reason
        attempt.traceback = ended.traceback
        attempt.stderr = ended.stderr
        if ended.outcome in _HALTED and trial.fate:
            attempt.reason = trial.fate.reason
        for warning in ended.warnings:
            state.warn(f"On {attempt.host}: {warning}")
        trial.files = ended.files or trial.files
        trial.outputs = ended.outputs or trial.outputs
        attempt.cut_short = ended.cut_short
        attempt.disk_was_full = ended.disk_was_full
        attempt.handled = ended.handled
        trial.feasible &= ended.feasible
        if ended.fatal:
            state.fatal = trial
        seconds = max(0.0, ended.time - attempt.started)
        average = standing.attempt_seconds
        standing.attempt_seconds = seconds if average is None else 0.8 * average + 0.2 * seconds
        if ended.usage.peak_gpu_bytes and ended.outcome is not Outcome.OUT_OF_MEMORY:
            standing.peak_gpu_bytes = max(standing.peak_gpu_bytes or 0, ended.usage.peak_gpu_bytes)
        if _gets_nowhere(trial):
            state.warn(
                f"A trial has lost all its work {_VAIN_ATTEMPTS} times in a row, because its worker was "
                "stopped before it had saved. Save its state with `trial.track` and report more often, or "
                "give the workers more time, as with Slurm's --time."
            )
        self._lifecycle.close(trial, attempt, ended.shared)


def _gets_nowhere(trial: Trial) -> bool:
    """Such retries are free and have no cap, so a trial that outlasts its jobs would start over for ever."""
    last = trial.attempts[-_VAIN_ATTEMPTS:]
    saved_step = trial.latest.progress.step if trial.latest else 0
    return len(last) == _VAIN_ATTEMPTS and all(
        each.outcome is Outcome.PREEMPTED
        and each.from_step >= saved_step
        and (each.ended or 0) - each.started >= _WORTH_SAVING_S
        for each in last
    )


def _start_over(trial: Trial, attempt: Attempt) -> None:
    """Its code has ignored the checkpoint."""
    trial.start_over()
    attempt.from_step = attempt.from_report = 0
