"""`hpod broker` and `hpod driver`."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hpod.cli.options import DURATION, broker_option, echo_json, json_option

if TYPE_CHECKING:
    from hpod.store.home import Home


def _home() -> Home:
    from hpod.store.home import Home

    return Home.from_environment()


@click.group()
def broker() -> None:
    """Run the broker, whose data lives in HPOD_HOME."""


@broker.command()
@click.option("--host", help="Also listen on this name or address (0.0.0.0: on all), and turn on TLS.")
@click.option("--advertise", metavar="HOST[:PORT]", help="Where other machines connect, if not to --host.")
@click.option("--port", type=int, help="The default is the last one, or else a free one.")
@click.option(
    "--mongo-uri", metavar="URI", help="Use an existing MongoDB: a URI, a file holding one, or none."
)
@click.option(
    "--lease", "lease_s", type=DURATION, help="The silence after which a process counts as lost. [30s]"
)
@click.option("--no-drivers", is_flag=True, help="Leave all drivers to `hpod driver`.")
@click.option("--foreground", is_flag=True, help="Stay, and log to stderr, until SIGTERM or Ctrl-C.")
def start(
    host: str | None,
    advertise: str | None,
    port: int | None,
    mongo_uri: str | None,
    lease_s: float | None,
    no_drivers: bool,
    foreground: bool,
) -> None:
    """Start the broker, and return once it serves.

    --host, --advertise, --port, --mongo-uri and --lease are remembered for later starts.
    """
    from hpod.broker import control
    from hpod.broker.records import Options

    home = _home()
    options = Options(host, advertise, port, mongo_uri, lease_s, not no_drivers)
    if foreground:
        return control.run_in_foreground(home, options)
    started = control.start(home, **dataclasses.asdict(options))
    address = home.address().reached_at(home.advertised())
    details = " with TLS" if address.authority else ", on your own MongoDB" if address.uri else ""
    click.echo(f"The broker is {'' if started else 'already '}running at {address}{details}.")
    if started and home.advertised():
        click.echo("`hpod broker invite` lets another machine join.")
    if os.environ.get("HPOD_BROKER"):
        click.echo("warning: HPOD_BROKER is set, so other commands use the broker that it names.", err=True)


@broker.command()
def stop() -> None:
    """Stop the broker. Its data stays, and experiments carry on at the next start."""
    from hpod.broker import control

    click.echo("The broker has stopped." if control.stop(_home()) else "The broker is not running.")


@broker.command()
@json_option
def status(as_json: bool) -> None:
    """Show whether the broker runs, where, and its invites."""
    from hpod.broker import control
    from hpod.model.units import format_duration

    found = control.status(_home())
    if as_json:
        return echo_json(dataclasses.asdict(found))
    if not found.running:
        click.echo(f"The broker of {found.home} is not running.")
    else:
        rows = {
            "address": found.external or f"{found.host}:{found.port}{' (TLS)' if found.tls else ''}",
            "home": found.home,
            "service": f"pid {found.pid}{', started on demand' if found.on_demand else ''}",
            "mongod": found.mongod_pid and f"pid {found.mongod_pid}",
            "lease": found.lease_s and format_duration(found.lease_s),
            "drivers": not found.drivers and "left to `hpod driver`",
        }
        click.echo(f"The broker is running on {found.machine}.")
        for label, value in rows.items():
            if value:
                click.echo(f"  {label:8} {value}")
        for each in found.invites:
            click.echo(f"  {'invite':8} {each.name} ({each.role}, made {each.created[:10]})")
    if found.problem:
        click.echo(found.problem)


@broker.command()
@click.option("--role", type=click.Choice(["user", "worker", "viewer"]), default="user", show_default=True)
@click.option("--name", help="What `status` and `revoke` call it.")
@click.option("--host", metavar="HOST[:PORT]", help="Where its holder connects: another name, or a tunnel.")
def invite(role: str, name: str | None, host: str | None) -> None:
    """Print a secret string with which another machine or person can join.

    A user can do everything but invite, a worker can only run trials, and a viewer can only read.
    """
    from hpod.broker import invites

    home = _home()
    name, address = invites.invite(home, role, name, host)
    click.echo(address.invite())
    click.echo(
        f"This is the invite {name}, for a {role} at {address}. Keep it secret. Use it as HPOD_BROKER, or "
        f"put it in a file and pass that to --broker. `hpod broker revoke {name}` ends it.",
        err=True,
    )
    if not (host or home.advertised()):
        click.echo(
            "warning: The broker listens only on this machine. For others to join, stop it, start it with "
            "--host, and make a new invite. For a tunnel, name its other end: --host 127.0.0.1:PORT.",
            err=True,
        )


@broker.command()
@click.argument("name")
def revoke(name: str) -> None:
    """End an invite, and the connections that use it."""
    from hpod.broker import invites

    invites.revoke(_home(), name)
    click.echo(f"The invite {name} is revoked.")


@broker.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@broker_option
def backup(file: Path, broker: str | None) -> None:
    """Copy all experiments, with their code, logs and checkpoints, to FILE. They may be running."""
    from hpod.broker import backups
    from hpod.model.units import format_size

    names = backups.back_up(_home(), broker, file)
    click.echo(f"Saved {_experiments(names)} to {file} ({format_size(file.stat().st_size)}).")


@broker.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@broker_option
def restore(file: Path, broker: str | None) -> None:
    """Load a backup into an empty broker. Experiments that were running carry on."""
    from hpod.broker import backups

    click.echo(f"Restored {_experiments(backups.restore(_home(), broker, file))}.")


def _experiments(names: list[str]) -> str:
    return f"the experiment {names[0]}" if len(names) == 1 else f"{len(names)} experiments"


@click.command()
@broker_option
def driver(broker: str | None) -> None:
    """Host drivers on this machine, as a standby or for plug-ins that need its packages."""
    from hpod.broker.standby import stand_by

    stand_by(_home(), broker)
