"""`--slurm`, which `hpod run` and `hpod worker` share."""

from __future__ import annotations

import shlex
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from hpod.cli.options import echo
from hpod.model.errors import InputError

if TYPE_CHECKING:
    from hpod.slurm.workers import SlurmWorkers
    from hpod.worker.options import WorkerOptions

F = TypeVar("F", bound=Callable[..., Any])

_MAX_JOBS = 4
_TICK_S = 0.25

_slurm_option = click.option(
    "--slurm", metavar="OPTIONS", help="Run the trials in Slurm jobs, with these options of sbatch."
)
_max_jobs_option = click.option(
    "--max-jobs",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"The most Slurm jobs at a time, pending ones included. [default: {_MAX_JOBS}]",
)


def slurm_options(command: F) -> F:
    return _slurm_option(_max_jobs_option(command))


def check_company(slurm: str | None, max_jobs: int | None, **clashing: object) -> None:
    """`clashing`: the values of the options that do not go with --slurm, by name."""
    if slurm is None and max_jobs is not None:
        raise click.UsageError("--max-jobs goes with --slurm.")
    for name, value in clashing.items():
        if slurm is not None and value:
            raise click.UsageError(f"--slurm and --{name} do not go together.")


def slurm_workers(slurm: str, max_jobs: int | None, broker: str | None) -> SlurmWorkers:
    from hpod.local.terminal import say
    from hpod.slurm.workers import SlurmWorkers

    return SlurmWorkers(slurm, max_jobs or _MAX_JOBS, broker, say)


def serve_in_slurm(slurm: str, max_jobs: int | None, options: WorkerOptions, dry_run: bool) -> int:
    """`hpod worker --slurm`. Returns the exit code."""
    from hpod.local.running import local_workers
    from hpod.local.terminal import say

    if dry_run:
        return _rehearse(slurm, options)
    workers = slurm_workers(slurm, max_jobs, options.broker)
    with local_workers(remote=workers):
        try:
            workers.serve(options)
            while True:
                workers.keep_going()
                time.sleep(_TICK_S)
        except KeyboardInterrupt:
            say("Cancelling the jobs, whose trials save first. Press Ctrl-C again to stop at once.")
            raise


def _rehearse(slurm: str, options: WorkerOptions) -> int:
    from hpod.local.terminal import say
    from hpod.slurm import commands, job_spec

    spec = job_spec.JobSpec(job_spec.parse_options(slurm), options, broker="")
    commands.require()
    script = spec.script({"HPOD_BROKER": "INVITE"})
    shown = shlex.join(["sbatch", *spec.sbatch_options()]).replace(spec.name, "hpod-ID")
    echo(f"{shown} <<'END'", script.rstrip(), "END")
    try:
        say(commands.rehearse(spec.sbatch_options(), script))
    except commands.SlurmError as error:
        raise InputError(f"Slurm would reject the job: {error}") from None
    return 0
