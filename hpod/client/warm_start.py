"""`warm_start`: the ended trials of earlier experiments, from the broker or from exported folders."""

from __future__ import annotations

import os
import warnings
from pathlib import Path

from hpod.client.reading import BrokerSource
from hpod.model.errors import HpodWarning, InputError, did_you_mean
from hpod.model.experiment import EarlierTrial
from hpod.model.states import TrialState
from hpod.results.source import Source
from hpod.spec.settings import Settings
from hpod.store.store import Store

_MOST = 10_000  # they are stored in the revision, whose size is limited
_TELLING = (TrialState.COMPLETED, TrialState.STOPPED, TrialState.FAILED)


def earlier_trials(store: Store, settings: Settings, base: Path) -> tuple[EarlierTrial, ...]:
    found = [each for name in settings.warm_start for each in _of(_source(store, name, base), name, settings)]
    objective = settings.objectives[0]
    if len(found) > _MOST:
        found.sort(key=lambda each: objective.loss(each.scores.get(objective.name)))
    return tuple(found[:_MOST])


def _source(store: Store, name: str, base: Path) -> Source:
    from hpod.results.folder import FolderSource

    folder = base / os.path.expanduser(name)
    if record := store.experiments.by_name(name):
        return BrokerSource(store, record.id, record.name)
    if folder.is_dir():
        return FolderSource(folder)
    advice = did_you_mean(name, (each.name for each in store.experiments.all()))
    raise InputError(f"warm_start: there is no experiment named {name}, and no folder {folder}.{advice}")


def _of(source: Source, name: str, settings: Settings) -> list[EarlierTrial]:
    theirs = source.overview().objectives
    for objective in settings.objectives:
        if objective not in theirs:
            goals = [
                f"{'maximize' if each.maximize else 'minimize'} {each.name}" for each in (objective, *theirs)
            ]
            raise InputError(
                f"warm_start: {name} did not {goals[0]}, so its scores say nothing here. "
                f"It was to {' and '.join(goals[1:])}."
            )
    found = [
        EarlierTrial(
            each.params, each.progress.scores if each.feasible else {}, each.state, each.progress.step
        )
        for each in source.trials()
        if each.state in _TELLING and not each.discarded
    ]
    if not found:
        warnings.warn(f"warm_start: {name} has no ended trial to learn from.", HpodWarning, stacklevel=2)
    return found
