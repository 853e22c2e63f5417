"""Options and output that several commands share."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Mapping
from typing import Any

import click

from hpod.model.errors import InputError
from hpod.model.units import parse_duration


class _Duration(click.ParamType):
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


def _strict(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(name): _strict(each) for name, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [_strict(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def echo_json(value: Any) -> None:
    click.echo(json.dumps(_strict(value), indent=2, allow_nan=False, default=str))


def confirm(question: str, yes: bool) -> None:
    """Ask on a terminal; a script is taken to mean it."""
    if not yes and sys.stdin.isatty() and not click.confirm(question, err=True):
        raise click.exceptions.Exit(1)
