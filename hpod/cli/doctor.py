"""`hpod doctor`."""

from __future__ import annotations

import click

from hpod.cli.options import broker_option, echo, echo_json, json_option


@click.command()
@broker_option
@json_option
def doctor(broker: str | None, as_json: bool) -> None:
    """Check versions, broker, clock, disk and each GPU.

    It runs a small computation on each GPU.
    """
    from hpod.local.checkup import PROBLEM, findings

    found = []
    for each in findings(broker):
        found.append(each)
        if not as_json:
            echo(f"{each.level:8} {each.subject:10} {each.text}")
    healthy = all(each.level != PROBLEM for each in found)
    if as_json:
        echo_json({"ok": healthy, "checks": list(map(vars, found))})
    if not healthy:
        raise click.exceptions.Exit(1)
