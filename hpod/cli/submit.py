"""`hpod run`, `hpod submit` and `hpod wait`."""

from __future__ import annotations

import sys
import time
from typing import TYPE_CHECKING, Any, TextIO

import click

from hpod.cli import completion
from hpod.cli.options import DURATION, broker_option, echo_json, find_experiment, json_option, set_option
from hpod.cli.slurm import check_company, slurm_options, slurm_workers
from hpod.cli.ssh import for_run, ssh_option
from hpod.cli.worker import worker_options

if TYPE_CHECKING:
    from pathlib import Path

    from hpod.client.experiment import Experiment
    from hpod.client.status import Status
    from hpod.local.workers import RemoteWorkers

_START_S = 5.0

_name_option = click.option("--name", help="Use exactly this name.")
_fresh_option = click.option("--fresh", is_flag=True, help="Start a new experiment even if nothing changed.")


def _stream(as_json: bool) -> TextIO:
    return sys.stderr if as_json else sys.stdout


def add_report(experiment: Experiment, folder: Path) -> None:
    from hpod.dashboard.report import add_to_run  # only now, so that it does not delay the start

    add_to_run(experiment, folder)


def _exit_with(status: Status, as_json: bool) -> None:
    from hpod.model.states import ExperimentState

    if as_json:
        echo_json(status.to_dict())
    status.raise_if_failed()
    if status.state is ExperimentState.CANCELLED:
        raise click.exceptions.Exit(1)


@click.command()
@click.argument("file", type=completion.FILE)
@_name_option
@_fresh_option
@set_option
@worker_options
@ssh_option
@slurm_options
@click.option("--pool", help="The pool of the experiment and its workers.")
@click.option("--debug", is_flag=True, help="Run trials one by one in this process, so that pdb works.")
@click.option("--no-export", is_flag=True, help="Keep no copy of the results in hpod-results.")
@broker_option
@json_option
def run(
    file: str,
    name: str | None,
    fresh: bool,
    sets: tuple[str, ...],
    ssh: str | None,
    slurm: str | None,
    max_jobs: int | None,
    pool: str | None,
    debug: bool,
    no_export: bool,
    broker: str | None,
    as_json: bool,
    **workers: Any,
) -> None:
    """Run an experiment on this machine: broker, workers and all.

    Ctrl-C saves the running trials, and the same command continues later.
    """
    from hpod.local import running

    keys = {key: value for key, value in {"name": name, "pool": pool}.items() if value is not None}
    order = running.Order(given=file, sets=sets, keys=keys, fresh=fresh, broker=broker)
    stream = _stream(as_json)
    if debug and ssh is not None:
        raise click.UsageError("--debug runs trials in this process, so it does not go with --ssh.")
    check_company(slurm, max_jobs, ssh=ssh, debug=debug)
    remote: RemoteWorkers | None = None if ssh is None else for_run(ssh, broker)
    if slurm is not None:
        remote = slurm_workers(slurm, max_jobs, broker)
    experiment, status = running.run(order, workers, stream, debug, not no_export, add_report, remote)
    _exit_with(experiment.status() if as_json else status, as_json)


@click.command()
@click.argument("file", type=completion.FILE)
@_name_option
@_fresh_option
@set_option
@click.option("--wait", "waits", is_flag=True, help="Show progress until it ends.")
@broker_option
@json_option
def submit(
    file: str,
    name: str | None,
    fresh: bool,
    sets: tuple[str, ...],
    waits: bool,
    broker: str | None,
    as_json: bool,
) -> None:
    """Hand an experiment to the broker, for its workers to run.

    Unchanged settings and code continue the newest experiment of that name. Changed ones start the next.
    """
    from hpod.client.project import prepare
    from hpod.local import connecting, running
    from hpod.local.progress import Progress

    order = running.Order(given=file, sets=sets, keys={"name": name}, fresh=fresh, broker=broker)
    project = prepare(file, sets, order.keys)
    progress = Progress(_stream(as_json))
    experiment, new = running.submit(connecting.connect(broker), project, order, progress)
    if waits:
        return _follow(experiment, new, None, as_json)
    if waiting := _first_obstacle(experiment):
        click.echo(f"warning: {experiment.name} is waiting: {waiting}", err=True)
    progress.say(f"Follow it with `hpod wait {experiment.name}` or `hpod status {experiment.name}`.")
    if as_json:
        echo_json(experiment.status().to_dict())


def _first_obstacle(experiment: Experiment) -> str | None:
    """Why it waits, once a driver and the pool's workers have had a moment to see it."""
    deadline = time.monotonic() + _START_S
    waiting = None
    for seen in experiment.watch():
        if isinstance(seen, Exception):
            raise seen
        waiting = seen.waiting
        if (seen.driver and (waiting or seen.workers)) or time.monotonic() > deadline:
            break
    return waiting


@click.command()
@click.argument("name", required=False, shell_complete=completion.experiment_names)
@click.option("--timeout", type=DURATION, help="Give up after this long, with exit code 1.")
@broker_option
@json_option
def wait(name: str | None, timeout: float | None, broker: str | None, as_json: bool) -> None:
    """Show an experiment's progress until it ends."""
    _follow(find_experiment(broker, name), False, timeout, as_json)


def _follow(experiment: Experiment, new: bool, timeout: float | None, as_json: bool) -> None:
    from hpod.local.progress import Progress

    progress = Progress(_stream(as_json))
    status = progress.follow(experiment, new, timeout)
    progress.conclude(experiment, status)
    _exit_with(experiment.status() if as_json else status, as_json)
