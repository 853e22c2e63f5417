"""`hpod trials`, `best`, `show`, `logs` and `export`."""

from __future__ import annotations

import functools
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hpod.cli import completion
from hpod.cli.options import broker_option, echo, echo_json, find_experiment, json_option

if TYPE_CHECKING:
    from hpod.results.table import Found
    from hpod.results.trial import TrialResult

TRIAL = click.IntRange(0, 2**31)
_FOLDER = click.Path(path_type=Path)
_checkpoint_option = click.option(
    "--checkpoint", type=_FOLDER, help="Download its checkpoint to a new folder."
)
_outputs_option = click.option(
    "--outputs", type=_FOLDER, help="Download what it wrote in its working directory to a new folder."
)


@click.command()
@click.argument("name", required=False, shell_complete=completion.experiment_names)
@click.option("--sort", metavar="COLUMN", help="Rising, or -COLUMN for falling. `score` puts the best first.")
@click.option("--filter", "filters", metavar="EXPR", multiple=True, help="Such as 'lr < 0.01 and step > 3'.")
@click.option("--columns", metavar="A,B", help="The columns to show.")
@click.option("--limit", type=click.IntRange(1, 2**31), metavar="N", help="Show only the first N.")
@click.option("--pareto", is_flag=True, help="Only the trials that no other beats in every objective.")
@click.option(
    "--output",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A csv, json, jsonl, parquet or pkl file.",
)
@broker_option
@json_option
def trials(
    name: str | None,
    sort: str | None,
    filters: tuple[str, ...],
    columns: str | None,
    limit: int | None,
    pareto: bool,
    output: Path | None,
    broker: str | None,
    as_json: bool,
) -> None:
    """List an experiment's trials.

    `--filter` may be repeated. For parquet and pkl, `--output` needs pandas and pyarrow.
    """
    from hpod.results import formats

    if output:
        formats.check_destination(output)
    experiment = find_experiment(broker, name)
    from hpod.cli.tables import column_lines
    from hpod.client.experiment import source_of
    from hpod.client.querying import query_trials
    from hpod.client.snapshot.own_files import OwnFiles
    from hpod.model.units import count
    from hpod.results.table import Query
    from hpod.store.home import Home

    asked = [each.strip() for each in (columns or "").split(",") if each.strip()]
    table = query_trials(source_of(experiment), Query(sort, filters, asked, limit, pareto))
    found = table.found
    if output:
        formats.write_table(output, table.rows, table.columns)
        OwnFiles(Home.from_environment()).add(output)
        click.echo(f"Wrote {count(len(found), 'trial')} to {output}.", err=as_json)
    if as_json:
        echo_json(table.rows if asked else [each.to_dict() for each in found.trials])
    elif not found and not output:
        echo("No trial matches." if filters or pareto else f"{experiment.name} has no trials yet.")
    elif asked and not output:
        echo(*column_lines([(each, found.column(each)) for each in asked], fit=False))
    elif not output:
        usual = (
            (each, _marked_states(found) if each == "state" else found.column(each)) for each in table.usual
        )
        echo(*column_lines([each for each in usual if any(cell not in (None, "") for cell in each[1])]))


def _marked_states(found: Found) -> list[str]:
    return list(map(_marked, *map(found.column, ("state", "discarded", "feasible", "cut_short"))))


@functools.cache
def _marked(state: str, discarded: bool, feasible: bool, cut_short: bool) -> str:
    mark = " (discarded)" if discarded else "" if feasible else " (infeasible)"
    return f"{state}{mark} (cut short)" if cut_short and state == "completed" else f"{state}{mark}"


@click.command()
@click.argument("name", required=False, shell_complete=completion.experiment_names)
@_checkpoint_option
@_outputs_option
@broker_option
@json_option
def best(
    name: str | None, checkpoint: Path | None, outputs: Path | None, broker: str | None, as_json: bool
) -> None:
    """Show the best trial and its configuration."""
    from hpod.local.wording import best_lines, printable

    experiment = find_experiment(broker, name)
    trial = experiment.best()
    for warning in experiment.status(queues=False).warnings:
        click.echo(f"warning: {printable(warning)}", err=True)
    _show_trial(trial, checkpoint, outputs, None if as_json else best_lines(trial), {})


def _show_trial(
    trial: TrialResult,
    checkpoint: Path | None,
    outputs: Path | None,
    lines: list[str] | None,
    more: dict[str, object],
) -> None:
    from hpod.results.trial import checkpoint_of, record_of

    places = []
    if checkpoint:
        checkpoint_of(trial, checkpoint)
        what = (
            "Its checkpoint is"
            if record_of(trial).best
            else "It saved no checkpoint. The files that it wrote are"
        )
        places.append(f"{what} in {checkpoint}")
    if outputs:
        trial.outputs(outputs)
        places.append(f"The files that it wrote are in {outputs}")
    if lines is None:
        echo_json(trial.to_dict() | more)
    else:
        echo(*lines, *places)


@click.command()
@click.argument("name", shell_complete=completion.experiment_names)
@click.argument("trial", type=TRIAL)
@_checkpoint_option
@_outputs_option
@broker_option
@json_option
def show(
    name: str, trial: int, checkpoint: Path | None, outputs: Path | None, broker: str | None, as_json: bool
) -> None:
    """Show one trial: configuration, attempts, errors and history."""
    experiment = find_experiment(broker, name)
    from hpod.cli.report import trial_lines
    from hpod.client.experiment import source_of
    from hpod.results.trial import history_entry, record_of

    found = experiment.trial(trial)
    source = source_of(experiment)
    if as_json:
        superseded = list(map(history_entry, source.superseded(record_of(found))))
        _show_trial(found, checkpoint, outputs, None, {"history": found.history(), "superseded": superseded})
    else:
        _show_trial(found, checkpoint, outputs, list(trial_lines(experiment.name, found, source)), {})


@click.command()
@click.argument("name", shell_complete=completion.experiment_names)
@click.argument("trial", type=TRIAL, required=False)
@click.option("--follow", "-f", is_flag=True, help="Keep printing, until the trial or the experiment ends.")
@broker_option
@json_option
def logs(name: str, trial: int | None, follow: bool, broker: str | None, as_json: bool) -> None:
    """Print a trial's output, or that of all with their numbers.

    It reads as a terminal would have left it, so a progress bar is one line. Of each attempt, the first and
    the last MiB are kept.
    """
    if follow and as_json:
        raise click.UsageError("--follow and --json do not go together.")
    experiment = find_experiment(broker, name)
    from hpod.client.tailing import tail

    if as_json:
        chosen = experiment.trials() if trial is None else [experiment.trial(trial)]
        return echo_json([{"number": each.number, "output": each.logs()} for each in chosen])
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 0
    for piece in tail(experiment, trial, follow, width):
        sys.stdout.buffer.write(piece)
        sys.stdout.buffer.flush()


@click.command()
@click.argument("name", shell_complete=completion.experiment_names)
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--follow", is_flag=True, help="Keep it up to date, until the experiment ends.")
@click.option("--unroll", is_flag=True, help="In progress.csv, give lists a row for each element.")
@broker_option
@json_option
def export(name: str, folder: Path, follow: bool, unroll: bool, broker: str | None, as_json: bool) -> None:
    """Write results, logs, checkpoints and report.html to a folder."""
    from hpod.local.connecting import connect

    client = connect(broker)
    written = client.experiment(name).export(folder, follow=follow, unroll=unroll)
    from hpod.dashboard.report import write_report

    write_report(client, name, written)
    if as_json:
        echo_json({"name": name, "folder": str(folder.absolute())})
    else:
        echo(f"Exported {name} to {folder}")
