"""`--ssh`, which `hpod run` and `hpod worker` share."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from hpod.cli.options import echo, echo_json

if TYPE_CHECKING:
    from hpod.ssh.workers import SshWorkers
    from hpod.worker.options import WorkerOptions

_TICK_S = 0.1

ssh_option = click.option(
    "--ssh", metavar="HOSTS", help="Run the trials on these machines, such as gpu1,gpu2."
)


def for_run(hosts: str, broker: str | None) -> SshWorkers:
    from hpod.local.terminal import say
    from hpod.ssh.workers import SshWorkers

    _on(signal.SIGHUP, lambda: signal.raise_signal(signal.SIGTERM))
    return SshWorkers(hosts, broker, say)


def serve_over_ssh(hosts: str, options: WorkerOptions, dry_run: bool, as_json: bool) -> int:
    """`hpod worker --ssh`. Returns the exit code."""
    from hpod.local.connecting import connect
    from hpod.local.terminal import say
    from hpod.ssh.workers import SshWorkers

    workers = SshWorkers(hosts, options.broker, say)
    if options.experiment or not dry_run:
        connect(options.broker)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a script's `hpod worker &` would ignore it
    for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP):
        _on(number, workers.release)
    try:
        workers.serve(options, dry_run)
        _show_stations(workers, as_json)
    except KeyboardInterrupt:
        say("Saving and handing back the trials. Press Ctrl-C again to stop at once.")
        raise
    finally:
        workers.dismiss()
    return 1 if workers.failed else 0


def _on(number: int, action: Callable[[], None]) -> None:
    if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
        signal.signal(number, lambda *_: action())


def _show_stations(workers: SshWorkers, as_json: bool) -> None:
    """As they come, until all have ended."""
    from hpod.cli.worker import describe_groups

    shown: set[str] = set()
    is_serving = True
    while is_serving:
        time.sleep(_TICK_S)
        is_serving = workers.is_serving()
        stations = workers.stations
        new = [name for name in stations if name not in shown]
        shown.update(new)
        if not as_json:
            echo(*(f"{name}: {line}" for name in new for line in describe_groups(stations[name].groups)))
        elif stations and workers.have_all_answered:
            echo_json({"hosts": {name: {"groups": each.groups} for name, each in stations.items()}})
            break
    while workers.is_serving():
        time.sleep(_TICK_S)
