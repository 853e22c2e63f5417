"""Keeps as many jobs in Slurm's queue as the experiments can use. That queue is its only memory."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable

from hpod.model.errors import HpodError, InputError
from hpod.model.fleet import SupervisorStatus
from hpod.model.units import count
from hpod.slurm import commands, failures, sizing
from hpod.slurm.commands import Job, SlurmError
from hpod.slurm.job_spec import JobSpec
from hpod.store.store import Store

# Slurm's controller serves the whole cluster, so it is asked less and less often while nothing changes.
_FIRST_LOOK_S = 1.0
_LONGEST_LOOK_S = 15.0
_CEILING_S = 600.0
_SUBMITTED_AT_ONCE = 16


class Launcher:
    def __init__(
        self,
        store: Store,
        spec: JobSpec,
        max_jobs: int,
        script: Callable[[], str],
        say: Callable[[str], None],
    ) -> None:
        self._store = store
        self._spec = spec
        self._max_jobs = max_jobs
        self._script = script
        self._say = say
        #: Those that have not ended, by id.
        self.jobs = {each.id: each for each in commands.jobs(spec.name).values() if not each.has_ended}
        self._sizing = sizing.Sizing(spec.worker.workers or 1)
        self._failures = failures.Failures()
        self._demands: list[sizing.Demand] = []
        self._fleet: list[SupervisorStatus] = []
        self._workers: dict[str, SupervisorStatus] = {}  # the live ones, by job
        self._last_heard: dict[str, SupervisorStatus] = {}  # by job
        self._arrived_at: dict[str, float] = {}  # by job
        self._dismissed: set[str] = set()
        self._was_accepted = bool(self.jobs)
        self._wanted = 0
        self._ceiling = (max_jobs, -math.inf)  # the most jobs that Slurm takes, and until when that holds
        self._surplus_since = math.inf
        self._looked_at = -math.inf
        self._look_s = _FIRST_LOOK_S
        self._said: set[str] = set()

    def run_once(self, now: float) -> None:
        """Raises when it has no job left and will submit no other."""
        self._observe_broker(now)
        if (self.jobs or self._wanted) and now - self._looked_at >= self._look_s:
            self._looked_at = now
            self._look_s = min(1.5 * self._look_s, _LONGEST_LOOK_S)
            try:
                self._observe_slurm(now)
                self._wanted = min(self._wanted, self._jobs_wanted())  # a job's end may have taught it better
                self._shrink(now)
                self._grow(now)
            except SlurmError as error:
                self._warn(f"Slurm does not answer, and is asked again: {error}")
        self._check_hope()

    def cancel_all(self) -> set[str]:
        """Their ids. The queue is read afresh, since a Ctrl-C may have come between a job and its id."""
        ids = {each.id for each in commands.jobs(self._spec.name).values() if not each.has_ended}
        commands.cancel(ids)
        return ids

    def _observe_broker(self, now: float) -> None:
        self._demands = sizing.read_demand(self._store, self._spec.worker)
        self._fleet = list(self._store.leases.supervisors().values())
        workers = {each.slurm_job: each for each in self._fleet if each.slurm_job in self.jobs}
        for job in workers.keys() - self._arrived_at.keys():
            self._arrived_at[job] = now
            self._failures.note_arrival()
        wanted = self._jobs_wanted()
        if wanted != self._wanted or workers.keys() != self._workers.keys():
            self._look_s = _FIRST_LOOK_S
        self._wanted = wanted
        self._workers = workers
        # One that is leaving has let go of its experiments, and no longer says what it thought of them.
        self._last_heard |= {job: each for job, each in workers.items() if each.workers or each.refusals}

    def _jobs_wanted(self) -> int:
        own = [each for each in self._fleet if each.slurm_job in self.jobs]
        others = [each for each in self._fleet if each.slurm_job not in self.jobs]
        return min(self._max_jobs, self._sizing.jobs_wanted(self._demands, own, others))

    def _observe_slurm(self, now: float) -> None:
        listed = commands.jobs(self._spec.name)
        before = self.jobs
        self.jobs = {each.id: each for each in listed.values() if not each.has_ended}
        for job in self.jobs.values():
            self._spec.check_time_limit(job)
        for job in before.values():
            if job.id not in self.jobs:
                end = listed.get(job.id) or dataclasses.replace(job, state=failures.FORGOTTEN, reason="None")
                self._note_end(end, list(before), now)

    def _note_end(self, job: Job, siblings: list[str], now: float) -> None:
        arrived_at = self._arrived_at.pop(job.id, None)
        if last := self._last_heard.pop(job.id, None):
            self._sizing.note_departure(self._demands, last)
        if job.id in self._dismissed:
            self._dismissed.remove(job.id)
        elif not failures.has_failed(job, had_worker=arrived_at is not None):
            self._failures.note_success()
        elif not self._failures.is_echo(job.id):
            served_s = 0.0 if arrived_at is None else now - arrived_at
            self._fail(failures.explain(job), siblings, served_s, now)

    def _fail(self, why: str, siblings: list[str], served_s: float, now: float) -> None:
        self._failures.note_failure(why, siblings, served_s, now)
        self._look_s = _FIRST_LOOK_S
        if self.jobs or not self._failures.are_too_many:  # or else the error says it
            self._warn(why)

    def _shrink(self, now: float) -> None:
        """Only after a while: a place in the queue is too dear to give up for a short dip in demand."""
        staying = [each for each in self.jobs.values() if each.id not in self._dismissed]
        if (surplus := len(staying) - self._wanted) <= 0:
            self._surplus_since = math.inf
            return
        self._surplus_since = min(self._surplus_since, now)
        if now - self._surplus_since < self._spec.idle_s:
            return
        pending = sorted((each.id for each in staying if each.is_pending), key=int)[-surplus:]
        # Short trials go round all the workers, so that none of them reaches its own idle limit.
        running = {each.id for each in staying if not each.is_pending}
        idle = [each for each in sizing.idle_among(self._workers) if each in running][
            : surplus - len(pending)
        ]
        commands.withdraw(pending)
        self._dismissed.update(pending, idle)
        commands.ask_to_leave(idle)

    def _grow(self, now: float) -> None:
        ceiling, until = self._ceiling
        missing = min(self._wanted, ceiling if now < until else self._max_jobs) - len(self.jobs)
        unproven = len(self.jobs.keys() - self._arrived_at.keys())
        for _ in range(min(self._failures.allowed(missing, unproven, now), _SUBMITTED_AT_ONCE)):
            try:
                job = commands.submit(self._spec.sbatch_options(), self._script())
            except SlurmError as error:
                return self._note_rejection(error, now)
            self.jobs[job] = Job(job, "PENDING")
            self._was_accepted = True
            self._look_s = _FIRST_LOOK_S

    def _note_rejection(self, error: SlurmError, now: float) -> None:
        why = "\n  ".join(["Slurm rejected the job:", *str(error).splitlines()])
        if not self._was_accepted:
            raise InputError(f"{why}\nChange the options in --slurm.")
        if self.jobs:  # as at a limit on the number of a user's jobs
            self._ceiling = (len(self.jobs), now + _CEILING_S)
            self._warn(f"{why}\nThe search goes on with the jobs that it has.")
        else:
            self._fail(why, [], 0.0, now)

    def _check_hope(self) -> None:
        if self._failures.are_too_many:
            times = count(failures.MOST_FAILURES, "time")
            if not self.jobs:
                raise HpodError(
                    f"Jobs failed {times} in a row, so no more are submitted. {self._failures.last}"
                )
            self._warn(f"Jobs failed {times} in a row. No more are submitted until one has ended well.")
        for demand in self._demands:
            if reason := self._sizing.why_given_up(demand):
                text = f"No more jobs are submitted for {demand.name}, since they take no trial: {reason}"
                if self._spec.worker.experiment:
                    raise HpodError(f"{text}\nChange the options in --slurm, or the experiment.")
                self._warn(text)

    def _warn(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._say(f"warning: {text}")
