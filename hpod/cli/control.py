"""The commands that change an experiment."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from hpod.cli import completion
from hpod.cli.options import broker_option, confirm, echo, find_experiment, set_option, yes_option
from hpod.cli.trials import TRIAL
from hpod.model.units import count

if TYPE_CHECKING:
    from hpod.client.experiment import Experiment


def _tell_state(experiment: Experiment) -> None:
    from hpod.client.status import still_running

    status = experiment.status(queues=False)
    echo(f"{status.name} is {status.state}.")
    if status.state == "paused" and (running := still_running(status.trials)):
        echo(f"{running}.")
    if status.waiting and status.state == "running" and status.driver:
        click.echo(f"warning: {status.name} is waiting: {status.waiting}", err=True)


@click.command()
@click.argument("name", shell_complete=completion.experiment_names)
@broker_option
def pause(name: str, broker: str | None) -> None:
    """Have the running trials save and stop, and start no more."""
    experiment = find_experiment(broker, name)
    experiment.pause()
    _tell_state(experiment)


@click.command()
@click.argument("name", shell_complete=completion.experiment_names)
@broker_option
def resume(name: str, broker: str | None) -> None:
    """Continue a paused experiment from its checkpoints."""
    experiment = find_experiment(broker, name)
    experiment.resume()
    _tell_state(experiment)


@click.command()
@click.argument("name", shell_complete=completion.experiment_names)
@broker_option
def cancel(name: str, broker: str | None) -> None:
    """End an experiment and its trials. The results stay."""
    experiment = find_experiment(broker, name)
    experiment.cancel()
    _tell_state(experiment)


@click.command()
@click.argument("name", shell_complete=completion.experiment_names)
@click.argument("file", required=False, type=completion.FILE)
@set_option
@yes_option
@broker_option
def update(name: str, file: str | None, sets: tuple[str, ...], yes: bool, broker: str | None) -> None:
    """Change an experiment's budget, space, code or priority.

    FILE gives it new settings and code; --set alone keeps the code. Its history is kept, and trials that
    are running finish as they began.
    """
    from hpod.local.wording import change_lines

    if file is None and not sets:
        raise click.UsageError("Name the experiment FILE, or a change such as --set trials=100.")

    def ask(changes: Sequence[str]) -> None:
        echo(f"Changes to {name}:", *(line for each in changes for line in change_lines([each])))
        confirm("Apply them?", yes)

    experiment = find_experiment(broker, name)
    if not experiment.update(file, sets=sets, confirm=ask):
        return echo(f"Nothing to change: {name} has these settings{' and this code' if file else ''}.")
    _tell_state(experiment)
    if experiment.status(queues=False).state in ("failed", "cancelled"):
        echo(f"`hpod retry {name}` runs trials again with the changes.")


@click.command()
@click.argument("name", shell_complete=completion.experiment_names)
@click.argument("trials", metavar="[TRIAL]...", type=TRIAL, nargs=-1)
@click.option("--keep-code", is_flag=True, help="Use the stored code, whatever its folder holds now.")
@broker_option
def retry(name: str, trials: tuple[int, ...], keep_code: bool, broker: str | None) -> None:
    """Run failed or named trials again, with today's code.

    They run from their start. The code is taken afresh from the folder that it was submitted from, unless
    this machine lacks that folder or the function was pickled. A cancelled experiment stays cancelled.
    """
    from hpod.client.snapshot.snapshot import listed
    from hpod.local.wording import change_lines

    experiment = find_experiment(broker, name)
    if not (numbers := experiment.retryable(trials)):
        return echo(f"{name} has no failed trial. To run others again, give their numbers.")
    changes = [] if keep_code else experiment.update_code()
    if changes is None:
        echo(f"The stored code is used, since its source is not here. `hpod update {name} FILE` replaces it.")
    elif changes:
        echo("Taking the new code:", *change_lines(changes))
    experiment.retry(*numbers)
    echo(f"Retrying {count(len(numbers), 'trial')}: {listed(map(str, numbers), 20)}.")
    _tell_state(experiment)


@click.command()
@click.argument("name", shell_complete=completion.experiment_names)
@click.argument("trial", type=TRIAL)
@click.option("--undo", is_flag=True, help="Let it count again.")
@broker_option
def discard(name: str, trial: int, undo: bool, broker: str | None) -> None:
    """Take a trial out of the ranking and the searcher's model."""
    find_experiment(broker, name).discard(trial, undo=undo)
    echo(f"Trial {trial} counts again." if undo else f"Trial {trial} is discarded. It stays in the record.")


@click.command()
@click.argument("name", shell_complete=completion.experiment_names)
@yes_option
@broker_option
def delete(name: str, yes: bool, broker: str | None) -> None:
    """Remove an experiment and all its data from the broker."""
    experiment = find_experiment(broker, name)
    status = experiment.status(queues=False)
    trials = count(sum(status.trials.values()), "trial")
    confirm(f"Delete {name} ({status.state}, {trials}) with its logs and checkpoints, for good?", yes)
    experiment.delete()
    echo(f"{name} is deleted.")
