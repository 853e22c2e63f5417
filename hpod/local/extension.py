"""Starting an extension, and seeing it through."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hpod.client.client import Client
from hpod.client.experiment import Experiment, source_of, start_extension
from hpod.local import running
from hpod.local.progress import Progress
from hpod.model.errors import HpodWarning
from hpod.model.states import TrialState
from hpod.worker.options import WorkerOptions


def submit(origin: Experiment, progress: Progress, order: Mapping[str, Any]) -> tuple[Experiment, bool]:
    """The extension, and whether it is new. `order` has the arguments of `Experiment.extend`."""
    experiment, notes = start_extension(origin, **order)
    if notes is None:
        progress.say(f"Continuing {experiment.name}.")
    else:
        progress.say(f"Submitted {experiment.name}.", *(f"  {each}" for each in notes))
    return experiment, notes is not None


def follow(
    client: Client,
    experiment: Experiment,
    new: bool,
    progress: Progress,
    workers: Mapping[str, Any],
    on_export: running.OnExport,
) -> None:
    """Workers are started here if the pool has none, or if `workers` chooses devices."""
    source = source_of(experiment)
    settings = source.settings(0)
    is_served = any(each.pool == settings.pool and each.only is None for each in client.fleet())
    if is_served and not any(value for name, value in workers.items() if name != "broker"):
        progress.conclude(experiment, progress.follow(experiment, new))
    else:
        options = WorkerOptions(**workers, pool=settings.pool)
        file = source.revision(0).code.file
        base = Path(file).parent if file and Path(file).parent.is_dir() else None
        with running.local_workers() as started:
            running.serve(experiment, new, started, options, progress, base, on_export)
    for trial in experiment.trials(TrialState.COMPLETED):
        if trial.step < (settings.max_steps or 0):
            why = trial.reason or "its code has an end of its own"
            warnings.warn(
                f"Trial {trial.number} ended at step {trial.step} and not at {settings.max_steps}: {why}. "
                "If a value in `config` sets its length, raise that too, as in --set config.epochs=100. "
                f"If the code spells it out, change it there and run "
                f"`hpod retry {experiment.name} {trial.number}`.",
                HpodWarning,
                stacklevel=2,
            )
