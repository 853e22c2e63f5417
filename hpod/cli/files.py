"""`hpod init`, `hpod check` and `hpod import`. None of them needs a broker."""

from __future__ import annotations

import os
from pathlib import Path

import click

from hpod.cli import completion
from hpod.cli.options import DURATION, echo, echo_json, json_option, set_option
from hpod.model.errors import InputError

_EXPERIMENT = """\
# `hpod check experiment.yaml` explains this file, and `hpod run experiment.yaml` runs it.
run: {script}:train
minimize: loss
trials: 20
max_steps: 9  # with this set, trials that fall behind are stopped early
space:
  lr: loguniform(1e-3, 1)
  momentum: uniform(0, 0.95)
"""
_SCRIPT = '''\
"""A start to replace with your own training: it fits a line by gradient descent."""

POINTS = [(x / 10, 3 * x / 10 + 1) for x in range(-10, 11)]


def train(config, trial):
    state = {"weights": [0.0, 0.0], "velocity": [0.0, 0.0]}
    trial.track(state=state)  # a torch model or optimiser is tracked in the same way
    for _ in trial.steps():
        slope, offset = state["weights"]
        errors = [(x, slope * x + offset - y) for x, y in POINTS]
        gradient = [2 * sum(e * x for x, e in errors), 2 * sum(e for _, e in errors)]
        for i in range(2):
            state["velocity"][i] = config["momentum"] * state["velocity"][i] + gradient[i] / len(POINTS)
            state["weights"][i] -= config["lr"] * state["velocity"][i]
        slope, offset = state["weights"]
        trial.report(loss=sum((slope * x + offset - y) ** 2 for x, y in POINTS) / len(POINTS))
'''
_SCRIPT_ARGUMENTS = "script_arguments"
_WATCH_S = 60.0
_AFTER_DASHES = "Give the script's own arguments after two dashes: hpod init --from train.py -- ARGUMENT..."


class _Init(click.Command):
    """With --from, what follows two dashes is the script's."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        if not any(each.partition("=")[0] == "--from" for each in args[:end]):
            return super().parse_args(ctx, args)
        ctx.meta[_SCRIPT_ARGUMENTS] = args[end + 1 :]
        try:
            return super().parse_args(ctx, args[:end])
        except click.UsageError as error:
            if isinstance(error, (click.BadParameter, click.BadOptionUsage)):
                raise
            raise click.UsageError(f"{error.message} {_AFTER_DASHES}", ctx) from None


@click.command(cls=_Init)
@click.argument("folder", metavar="[DIR]", type=click.Path(file_okay=False, path_type=Path), default=".")
@click.option(
    "--from",
    "existing",
    metavar="SCRIPT",
    type=click.Path(path_type=Path),
    help="Run this script briefly, and write the file for it. Its own arguments go last, after --.",
)
@click.option(
    "--time", "limit_s", type=DURATION, help="How long that script may run at a time. [default: 60s]"
)
@click.pass_context
def init(context: click.Context, folder: Path, existing: Path | None, limit_s: float | None) -> None:
    """Write an experiment file, for a small new script or for yours. It overwrites nothing."""
    file = folder / "experiment.yaml"
    if os.path.lexists(file):
        again = "hpod init DIR" + (f" --from {existing}" if existing else "")
        raise InputError(f"{file} exists, and is left as it is. Name another folder: {again}")
    if existing is None:
        if limit_s is not None:
            raise click.UsageError("--time goes with --from.")
        return _write_example(file)
    if "=" in folder.name and not folder.exists():
        raise click.UsageError(f"{folder} is no folder. {_AFTER_DASHES}")
    _write_for(file, existing, context.meta[_SCRIPT_ARGUMENTS], _WATCH_S if limit_s is None else limit_s)


def _write_for(file: Path, script: Path, arguments: list[str], limit_s: float) -> None:
    from hpod.local.from_script.propose import summary, write_experiment
    from hpod.local.wording import printable

    draft = write_experiment(file, script, arguments, limit_s, echo)
    echo(f"Wrote {file}:", *summary(draft))
    for doubt in draft.doubts:
        click.echo(f"warning: {printable(doubt)}", err=True)
    echo(f"Read it, then: hpod try {file}")


def _write_example(file: Path) -> None:
    folder = file.parent
    names = ("train.py", *(f"train_example{number or ''}.py" for number in range(1000)))
    script = next(folder / each for each in names if not (folder / each).exists())
    folder.mkdir(parents=True, exist_ok=True)
    script.write_text(_SCRIPT)
    file.write_text(_EXPERIMENT.format(script=script.name))
    echo(f"Wrote {file} and {script}. Try: hpod run {file}")


@click.command()
@click.argument("file", required=False, type=completion.FILE)
@set_option
@click.option("--schema", is_flag=True, help="Print the file's JSON Schema, for editors.")
@json_option
def check(file: str | None, sets: tuple[str, ...], schema: bool, as_json: bool) -> None:
    """Validate an experiment file, and show what it would do.

    It reads the files that `warm_start` names too, and needs no broker.
    """
    from hpod.spec.loading import json_schema

    if schema:
        return echo_json(json_schema())
    if file is None:
        raise click.UsageError("Missing argument 'FILE'.")
    from hpod.client.plan import plan
    from hpod.client.project import prepare
    from hpod.local.wording import labelled

    project = prepare(file, sets)
    if as_json:
        return echo_json(
            {"name": project.settings.name, "plan": plan(project), "settings": project.settings.to_dict()}
        )
    echo(f"{file} is valid. The plan for {project.settings.name}:", *labelled(plan(project)))


@click.command("import")
@click.argument("file", type=click.Path(path_type=Path))
def import_(file: Path) -> None:
    """Print a W&B sweep file as an experiment file."""
    from hpod.spec.wandb import convert_sweep

    text = convert_sweep(file)
    click.echo(text.rstrip("\n"))
    if "# EDIT" in text:  # the text usually goes to a file, unread
        click.echo("warning: The result needs changes. Read its comments that start with EDIT.", err=True)
