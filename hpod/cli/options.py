"""Options and output that several commands share."""

from __future__ import annotations

import json
import sys
from typing import TYPE_CHECKING, Any

import click

from hpod.model.errors import InputError
from hpod.model.units import parse_duration

if TYPE_CHECKING:
    from hpod.client.experiment import Experiment


class _Duration(click.ParamType):  # type: ignore[type-arg]  # generic only in the newest click
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return parse_duration(value)
        except InputError as error:
            self.fail(str(error), param, ctx)


DURATION = _Duration()

broker_option = click.option(
    "--broker", metavar="INVITE", help="An invite, a file holding one, or a MongoDB URI. [env: HPOD_BROKER]"
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
set_option = click.option(
    "--set", "sets", metavar="KEY=VALUE", multiple=True, help="Change one setting, such as config.epochs=3."
)


def find_experiment(broker: str | None, name: str | None) -> Experiment:
    from hpod.local.connecting import connect

    return connect(broker).experiment(name)


def echo(*lines: str) -> None:
    from hpod.local.wording import printable

    if lines:
        click.echo(printable("\n".join(lines)))


def echo_json(value: Any) -> None:
    from hpod.results.formats import strict

    click.echo(json.dumps(strict(value), indent=2, allow_nan=False, default=str))


def confirm(question: str, yes: bool) -> None:
    """Ask on a terminal; a script is taken to mean it."""
    if not yes and sys.stdin.isatty() and not click.confirm(question, err=True):
        raise click.exceptions.Exit(1)
