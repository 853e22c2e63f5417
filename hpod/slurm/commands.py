"""Slurm's own commands. Only `squeue` is read, since many clusters keep no accounts for `sacct`."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from hpod.model.errors import HpodError
from hpod.model.exits import describe_exit

_ANSWER_S = 120.0
_FIELDS = ("JobID", "State", "exit_code", "TimeLimit", "NodeList", "Reason", "WorkDir")
_SEPARATOR = "|~|"
_ENDED = frozenset(
    (
        "BOOT_FAIL",
        "CANCELLED",
        "COMPLETED",
        "DEADLINE",
        "FAILED",
        "NODE_FAIL",
        "OUT_OF_MEMORY",
        "PREEMPTED",
        "TIMEOUT",
    )
)
# A user's defaults for these would hide jobs, ask questions, or turn one job into many.
_DISTURBING = ("SQUEUE_", "SCANCEL_", "SBATCH_ARRAY", "SBATCH_WAIT", "SBATCH_ERROR", "HPOD_BROKER")


class SlurmError(HpodError):
    """A command failed. The message is Slurm's."""


@dataclass(frozen=True)
class Job:
    id: str
    state: str
    wait_status: int = 0
    time_limit: str = ""
    node: str = ""
    reason: str = "None"
    folder: str = ""  # where it was submitted

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDED

    @property
    def is_pending(self) -> bool:
        return self.state == "PENDING"

    def describe_end(self) -> str:
        # A job that is cancelled in the queue keeps the reason for which it waited.
        reason = "None" if self.state == "CANCELLED" else self.reason
        if reason == "NonZeroExitCode":
            reason = f"it {describe_exit(self.wait_status >> 8)}"
        elif 0 < self.wait_status < 65:
            reason = f"it {describe_exit(-self.wait_status)}"
        where = f" on {self.node}" if self.node else ""
        return f"ended{where} as {self.state}" + ("" if reason == "None" else f" ({reason})")


def require() -> None:
    for program in ("sbatch", "squeue", "scancel"):
        if shutil.which(program) is None:
            raise HpodError(f"--slurm needs `{program}` on the PATH. Run this on the cluster's login node.")


def submit(options: Sequence[str], script: str) -> str:
    """The new job's id. The script holds a secret, so it goes through a pipe."""
    said = _run(["sbatch", *options, "--parsable"], script).stdout
    if not (found := re.search(r"^(\d+)(;.*)?$", said, re.MULTILINE)):
        raise SlurmError(f"sbatch named no job: {said.strip()}")
    return found[1]


def rehearse(options: Sequence[str], script: str) -> str:
    """When and where Slurm would start such a job."""
    return _run(["sbatch", *options, "--test-only"], script).stderr.strip()


def jobs(name: str) -> dict[str, Job]:
    """This user's jobs of that name, with those that ended in the last few minutes."""
    columns = ",".join(f"{field}:{_SEPARATOR}" for field in _FIELDS)
    mine = [f"--user={os.getuid()}", f"--name={name}"]
    said = _run(["squeue", "--noheader", "--all", "--states=all", *mine, f"--Format={columns}"]).stdout
    found = {}
    for line in said.splitlines():
        if len(values := line.split(_SEPARATOR)) > len(_FIELDS):
            job_id, state, status, *others = values[: len(_FIELDS)]
            found[job_id] = Job(job_id, state, int(status or 0), *others)
    return found


def cancel(ids: Collection[str]) -> None:
    _scancel(ids)


def withdraw(ids: Collection[str]) -> None:
    """Cancel those that have still not started."""
    _scancel(ids, "--state=PENDING")


def ask_to_leave(ids: Collection[str]) -> None:
    """Only their workers are signalled, and nothing is killed."""
    _scancel(ids, "--batch", "--signal=TERM")


def _scancel(ids: Collection[str], *options: str) -> None:
    if ids:  # with a filter and no id, scancel would take all of the user's jobs
        _run(["scancel", "--quiet", *options, *ids])


def _run(command: list[str], text: str = "") -> subprocess.CompletedProcess[str]:
    try:
        done = subprocess.run(
            command,
            env={name: value for name, value in os.environ.items() if not name.startswith(_DISTURBING)},
            input=text,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_ANSWER_S,
            start_new_session=True,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SlurmError(f"{command[0]} did not answer: {error}") from None
    if done.returncode:
        raise SlurmError(done.stderr.strip() or f"{command[0]} {describe_exit(done.returncode)}")
    return done
