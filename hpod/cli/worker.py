"""`hpod worker`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import click

from hpod.cli import completion
from hpod.cli.options import DURATION, broker_option, echo_json, json_option
from hpod.cli.slurm import check_company, serve_in_slurm, slurm_options
from hpod.cli.ssh import serve_over_ssh, ssh_option

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = (
    click.option("--devices", metavar="LIST", help="GPUs to use: indices, ranges or UUIDs. [default: all]"),
    click.option(
        "--workers", type=click.IntRange(min=1), metavar="N", help="A fixed number of trials at a time."
    ),
    click.option("--device-sharing", is_flag=True, help="Run as many trials on each GPU as make it faster."),
    click.option("--cpu", is_flag=True, help="Hide every GPU from the trials."),
)


def worker_options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def describe_groups(groups: Sequence[Sequence[str]]) -> Iterator[str]:
    for index, group in enumerate(groups):
        noun = "devices" if len(group) > 1 else "device"
        yield f"worker {index}: {noun} {','.join(group)}" if group else f"worker {index}: CPU"


@click.command()
@worker_options
@ssh_option
@slurm_options
@click.option("--pool", default="default", metavar="NAME", help="Serve this pool's experiments.")
@click.option(
    "--experiment",
    metavar="NAME",
    shell_complete=completion.experiment_names,
    help="Serve only this experiment.",
)
@click.option(
    "--exit-when-idle", "exit_when_idle_s", type=DURATION, help="Exit after this long without a trial."
)
@click.option(
    "--notice", "notice_s", type=DURATION, help="The time from SIGTERM to SIGKILL. [default: Slurm's, or 30s]"
)
@click.option("--dry-run", is_flag=True, help="Show the workers and their devices, and exit.")
@broker_option
@json_option
def worker(
    ssh: str | None, slurm: str | None, max_jobs: int | None, dry_run: bool, as_json: bool, **given: Any
) -> int:
    """Run trials on this machine.

    SIGTERM or Ctrl-C saves the running trials and hands them back.
    """
    from hpod.worker.options import WorkerOptions

    options = WorkerOptions(**given)
    check_company(slurm, max_jobs, ssh=ssh, json=as_json)
    if slurm is not None:
        return serve_in_slurm(slurm, max_jobs, options, dry_run)
    if ssh is not None:
        return serve_over_ssh(ssh, options, dry_run, as_json)
    layout = options.layout()
    for warning in layout.warnings:
        click.echo(f"warning: {warning}", err=True)
    groups = [[device.label for device in group] for group in layout.groups()]
    if as_json:
        echo_json({"groups": groups})
    else:
        for line in describe_groups(groups):
            click.echo(line)
        if layout.packed_devices:
            click.echo("Workers are added and removed as the trials' speed shows what suits each device.")
    if dry_run:
        return 0

    import logging

    from hpod.worker.supervisor_process import serve

    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("hpod").setLevel(logging.INFO)
    return serve(options, layout)
