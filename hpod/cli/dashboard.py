"""`hpod dashboard`."""

from __future__ import annotations

import click

from hpod.cli.options import broker_option


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), help="0 takes any free port. [default: the first free from 8470]"
)
@broker_option
def dashboard(host: str, port: int | None, broker: str | None) -> None:
    """Serve a live web page of experiments, trials and machines."""
    from hpod.dashboard.server import serve
    from hpod.local.connecting import connect

    def announce(address: str) -> None:
        click.echo(address)
        click.echo("Open this address in a browser, and keep it secret. Ctrl-C ends the dashboard.", err=True)

    serve(lambda: connect(broker), host, port, announce)
