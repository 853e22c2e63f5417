"""What a launcher hands to `sbatch`: the options, the script, and the name by which it knows its jobs."""

from __future__ import annotations

import hashlib
import re
import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hpod.model.archive import OUTPUT_MARK
from hpod.model.errors import InputError
from hpod.model.units import format_duration
from hpod.slurm.commands import Job
from hpod.worker.options import WorkerOptions

_LOGS = "hpod-slurm"
_IDLE_S = 60.0
_DEFAULTS = ("--nodes=1", "--requeue", "--signal=B:USR1@180")
_SIGNAL_STEP_S = 60  # Slurm may send that signal this much earlier. It is also the default lead
_EXAMPLE = "--slurm '--partition=gpu --gres=gpu:1'"
_OWN_LOG = f"each job's output goes to {_LOGS}/JOB.log, where hpod looks for the cause of a failure"
#: The options that a user cannot give, and why.
_RESERVED = {
    ("--job-name", "-J"): "hpod knows its jobs by their name",
    ("--array", "-a"): "hpod submits as many jobs as the search can use, up to --max-jobs",
    ("--output", "-o"): _OWN_LOG,
    ("--error", "-e"): _OWN_LOG,
    ("--chdir", "-D"): "jobs start in the folder that you run hpod in",
    ("--clusters", "-M"): "hpod watches only the cluster that it runs on",
    ("--wait", "-W"): "hpod watches the jobs itself",
    ("--wrap",): "hpod writes the jobs' script",
    ("--test-only",): "`hpod worker --slurm ... --dry-run` does that",
}
_SCRIPT = """\
#!/bin/bash
# When pre-emption leaves a grace time, Slurm signals only the job's steps. This one passes the warning on.
(srun --overlap --nodes=1 --ntasks=1 sleep infinity; (($? > 128)) && kill -USR1 $$) 2>/dev/null &
{exports}
exec {worker}
"""


def parse_options(text: str) -> tuple[str, ...]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f"--slurm: {error}. Write it like {_EXAMPLE}.") from None
    for before, word in zip(["", *words], words, strict=False):
        name = word.partition("=")[0] if word.startswith("--") else word[:2]
        for names, why in _RESERVED.items():
            if name in names:
                raise InputError(f"--slurm: leave out {name}, because {why}.")
        follows_option = before.startswith("-") and "=" not in before
        if word == "--" or not (word.startswith("-") or follows_option):
            raise InputError(f"--slurm takes only options of sbatch, and {word!r} is none. Try {_EXAMPLE}.")
    return tuple(words)


@dataclass(frozen=True)
class JobSpec:
    options: tuple[str, ...]  # the user's
    worker: WorkerOptions
    broker: str  # what tells this broker from others

    @property
    def idle_s(self) -> float:
        return _IDLE_S if self.worker.exit_when_idle_s is None else self.worker.exit_when_idle_s

    @property
    def name(self) -> str:
        """The same for a launcher that is started again, and for no launcher whose jobs would differ."""
        what = repr((self.broker, self.options, self._worker_arguments()))
        return f"hpod-{hashlib.sha256(what.encode()).hexdigest()[:12]}"

    def sbatch_options(self) -> list[str]:
        """Of two that clash, sbatch takes the later."""
        own = [f"--job-name={self.name}", f"--output={_LOGS}/%j.log", "--open-mode=append"]
        return [*_DEFAULTS, *self.options, *own]

    def script(self, variables: Mapping[str, str]) -> str:
        """`export` is part of the shell, so the values are in no process's command line."""
        worker = [sys.executable, "-m", "hpod", "worker", *self._worker_arguments()]
        return _SCRIPT.format(
            exports="\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
            worker=shlex.join([*worker, f"--exit-when-idle={self.idle_s:.3f}".removesuffix(".000") + "s"]),
        )

    def check_time_limit(self, job: Job) -> None:
        """A job that is warned as soon as it starts would end well, and be replaced for ever."""
        words = " ".join([*_DEFAULTS, *self.options])
        lead_s = int(re.findall(r"--signal[= ][^\s@]+(?:@(\d+))?", words)[-1] or _SIGNAL_STEP_S)
        limit = re.fullmatch(r"(?:(\d+):)?(\d+):(\d+)", job.time_limit)  # a day or more is enough
        if (
            limit
            and 3600 * int(limit[1] or 0) + 60 * int(limit[2]) + int(limit[3]) <= lead_s + _SIGNAL_STEP_S
        ):
            raise InputError(
                f"A time limit of {job.time_limit} leaves no time to train, since jobs hand back their "
                f"trials up to {format_duration(lead_s + _SIGNAL_STEP_S)} before it. Give --slurm a longer "
                "--time, or a later warning, such as --signal=B:USR1@30."
            )

    def _worker_arguments(self) -> list[str]:
        worker = self.worker
        values = {
            "--pool": worker.pool,
            "--experiment": worker.experiment,
            "--devices": worker.devices,
            "--workers": worker.workers,
            "--notice": None if worker.notice_s is None else f"{worker.notice_s:f}",
        }
        flags = {"--device-sharing": worker.device_sharing, "--cpu": worker.cpu}
        given = [f"{name}={value}" for name, value in values.items() if value is not None]
        return given + [name for name, is_set in flags.items() if is_set]


def make_log_folder() -> Path:
    """In the working directory, which compute nodes are likeliest to share. No snapshot takes it."""
    folder = Path(_LOGS).absolute()
    folder.mkdir(exist_ok=True)
    (folder / OUTPUT_MARK).touch()
    (folder / ".gitignore").write_text("*\n")
    return folder


def log_of(job: Job) -> Path:
    return Path(job.folder, _LOGS, f"{job.id}.log").absolute()
