"""`hpod explain` and `hpod plot`."""

from __future__ import annotations

from pathlib import Path

import click

from hpod.cli import completion
from hpod.cli.options import broker_option, echo, echo_json, find_experiment, json_option


@click.command()
@click.argument("name", required=False, shell_complete=completion.experiment_names)
@click.option("--next", "wants_next", is_flag=True, help="Print the experiment file to run next.")
@broker_option
@json_option
def explain(name: str | None, wants_next: bool, broker: str | None, as_json: bool) -> None:
    """Say what a search has shown: the winner's lead, narrow ranges, and what matters."""
    from hpod.client.experiment import source_of
    from hpod.local.wording import explanation_lines
    from hpod.results.explaining.next_experiment import file_text

    experiment = find_experiment(broker, name)
    results = experiment.results()
    found = results.explain()
    if as_json:
        echo_json(found.next if wants_next else found.to_dict())
    elif wants_next:
        click.echo(file_text(found.next, source_of(experiment).overview()), nl=False)
    else:
        if not results.state.ended:
            echo(f"{results.name} is {results.state}, so this may change.")
        echo(*explanation_lines(found))


@click.command()
@click.argument("name", required=False, shell_complete=completion.experiment_names)
@click.option(
    "--output",
    "-o",
    type=click.Path(path_type=Path),
    required=True,
    metavar="FILE",
    help="A pdf, svg or png file.",
)
@click.option(
    "--kind", metavar="KIND", help="progress, curves, parameters, importance or front. [default: all]"
)
@click.option("--objective", metavar="METRIC", help="The one to show, of several. [default: the first]")
@broker_option
def plot(name: str | None, output: Path, kind: str | None, objective: str | None, broker: str | None) -> None:
    """Draw figures of a search, sized for a paper."""
    from hpod.client.snapshot.own_files import OwnFiles
    from hpod.results.plotting.figures import check_request
    from hpod.store.home import Home

    output = output.expanduser()
    check_request(kind, output)
    find_experiment(broker, name).results().plot(kind, output, objective=objective)
    OwnFiles(Home.from_environment()).add(output)
    echo(f"Wrote {output}.")
