"""`hpod template`."""

from __future__ import annotations

from pathlib import Path

import click

import hpod

_FILES = {each.name: each for each in sorted(Path(hpod.__file__).parent.glob("templates/*/*"))}


@click.command()
@click.argument("name", required=False, type=click.Choice(list(_FILES)), metavar="[NAME]")
def template(name: str | None) -> None:
    """Print a file for Slurm, systemd or Kubernetes, or list them."""
    click.echo(_FILES[name].read_text(encoding="utf-8").rstrip("\n") if name else "\n".join(_FILES))
