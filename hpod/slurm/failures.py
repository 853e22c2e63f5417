"""When to submit again after a job has failed, and when to stop."""

from __future__ import annotations

import math
from collections.abc import Collection

from hpod.broker.folder import read_log
from hpod.slurm.commands import Job
from hpod.slurm.job_spec import log_of

MOST_FAILURES = 3
_FIRST_PAUSE_S = 3.0
_HEALTHY_S = 600.0
_LINES_SHOWN = 12
_NO_BROKER = 3  # the exit code
#: The state of a job that Slurm has forgotten between two looks.
FORGOTTEN = "unknown"


def has_failed(job: Job, had_worker: bool) -> bool:
    """A worker that never reached the broker cannot have been ended by the normal course of things."""
    if job.state in ("TIMEOUT", "PREEMPTED", FORGOTTEN):
        return not had_worker
    return job.state != "COMPLETED"


def explain(job: Job) -> str:
    log = log_of(job)
    text = f"Slurm job {job.id} {job.describe_end()}."
    if job.wait_status == _NO_BROKER << 8:
        text += (
            " If compute nodes know the broker's machine by another name, start the broker with --advertise."
        )
    if lines := read_log(log).strip().splitlines()[-_LINES_SHOWN:]:
        return "\n  ".join([f"{text} The end of {log}:", *lines])
    if job.node and not log.exists():
        return f"{text} It left no {log}: run hpod in a folder that the compute nodes can write to."
    return text


class Failures:
    """Jobs that were in the queue together fail as one: the first counts, and the others are its echo."""

    def __init__(self) -> None:
        self.in_a_row = 0
        self.last = ""  # what explains it
        self._siblings: set[str] = set()
        self._resume_at = -math.inf
        self._probing = False  # one job at a time, until one's worker has reached the broker

    @property
    def are_too_many(self) -> bool:
        return self.in_a_row >= MOST_FAILURES

    def is_echo(self, job: str) -> bool:
        return job in self._siblings

    def note_failure(self, why: str, siblings: Collection[str], served_s: float, now: float) -> None:
        """A job that had served for long shows that such jobs can work."""
        self.in_a_row = 1 if served_s >= _HEALTHY_S else self.in_a_row + 1
        self.last = why
        self._siblings = set(siblings)
        self._resume_at = now + _FIRST_PAUSE_S * self.in_a_row**2
        self._probing = True

    def note_arrival(self) -> None:
        self._probing = False

    def note_success(self) -> None:
        self.in_a_row = 0
        self._probing = False

    def allowed(self, missing: int, unproven: int, now: float) -> int:
        """How many of the `missing` jobs to submit, while `unproven` ones have no worker yet."""
        if self.are_too_many or now < self._resume_at:
            return 0
        return min(missing, max(0, 1 - unproven)) if self._probing else missing
