"""`warm_start`: the ended trials of earlier experiments, from the broker, a folder, a file or a database."""

from __future__ import annotations

import os
import re
import urllib.parse
import warnings
from dataclasses import dataclass
from pathlib import Path

from hpod.client.reading import BrokerSource
from hpod.model.errors import HpodWarning, InputError, did_you_mean
from hpod.model.experiment import EarlierTrial
from hpod.model.states import TrialState
from hpod.results.source import Source
from hpod.results.warm_start.found import Found
from hpod.spec.settings import Settings
from hpod.store.store import Store

_MOST = 10_000  # they are stored in the revision, whose size is limited
_TELLING = (TrialState.COMPLETED, TrialState.STOPPED, TrialState.FAILED)
_FILE_ENDINGS = (".csv", ".tsv", ".db", ".sqlite", ".sqlite3", ".log", ".journal")
_SQLITE_URL = re.compile(r"sqlite(\+\w+)?:///(?P<path>[^?]+)(\?.*)?")
_PASSWORD = re.compile(r"(://[^/:@]*:).*@")


@dataclass(frozen=True)
class WarmStart:
    trials: tuple[EarlierTrial, ...] = ()
    description: str = ""  # for the plan


def read_warm_start(store: Store | None, settings: Settings, base: Path) -> WarmStart:
    """Without a `store`, names that may be those of experiments are passed over."""
    trials: list[EarlierTrial] = []
    lines = []
    for name in settings.warm_start:
        shown = _PASSWORD.sub(r"\1***@", name)
        try:
            found = _read(store, name, settings, base)
        except InputError as error:
            raise InputError(f"warm_start: {shown}: {error}") from None
        if found is None:
            lines.append(f"{shown}: is looked up in the broker at the submit")
            continue
        for warning in found.warnings + _doubts(found, settings):
            warnings.warn(f"warm_start: {shown}: {warning}", HpodWarning, stacklevel=2)
        head, *details = found.describe(settings)
        lines += [f"{shown}: {head}", *(f"  {each}" for each in details)]
        trials += found.trials
    if len(trials) > _MOST:
        objective = settings.objectives[0]
        trials.sort(key=lambda each: objective.loss(each.scores.get(objective.name)))
        lines.append(f"the best {_MOST} are used")
    return WarmStart(tuple(trials[:_MOST]), "\n".join(lines))


def _doubts(found: Found, settings: Settings) -> list[str]:
    if not found.trials:
        return ["has no ended trial to learn from."]
    return (
        [] if found.usable(settings) else ["none of its trials lies in the space. Compare names and ranges."]
    )


def _read(store: Store | None, name: str, settings: Settings, base: Path) -> Found | None:
    from hpod.results import layout
    from hpod.results.folder import FolderSource

    if store and (record := store.experiments.by_name(name)):
        return _of_experiment(BrokerSource(store, record.id, record.name), settings)
    place, _, study = (name, "", "") if os.path.exists(base / name) else name.partition("#")
    place = os.path.expandvars(place)
    if sqlite := _SQLITE_URL.fullmatch(place):
        place = urllib.parse.unquote(sqlite["path"])
    elif "://" in place:
        from hpod.results.warm_start import optuna_storage

        return optuna_storage.read_database(place, study, settings)
    path = base / os.path.expanduser(place)
    if path.is_file():
        return _of_file(path, study, settings)
    if path.is_dir() and (store or (path / layout.OVERVIEW).exists()):
        return _of_experiment(FolderSource(path), settings)
    if sqlite or path.suffix.lower() in _FILE_ENDINGS:
        advice = did_you_mean(path.name, (each.name for each in path.parent.glob("*")))
        raise InputError(f"there is no file {path}.{advice}")
    if store is None:
        return None
    advice = did_you_mean(name, (each.name for each in store.experiments.all()))
    raise InputError(f"there is no experiment named {name}, and no file or folder {path}.{advice}")


def _of_file(path: Path, study: str, settings: Settings) -> Found:
    with path.open("rb") as file:
        start = file.read(100)
    is_sqlite = start.startswith(b"SQLite format 3")
    if is_sqlite or re.match(rb'\{\s*"op_code"', start):
        from hpod.results.warm_start import optuna_storage

        read = optuna_storage.read_sqlite if is_sqlite else optuna_storage.read_journal
        return read(path, study, settings)
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet", ".pkl", ".json", ".jsonl"):
        raise InputError("is neither a CSV file nor an Optuna storage. Save the table as CSV.")
    from hpod.results.warm_start.csv_file import read_csv

    return read_csv(path, settings)


def _of_experiment(source: Source, settings: Settings) -> Found:
    theirs = source.overview().objectives
    for objective in settings.objectives:
        if objective not in theirs:
            goals = [
                f"{'maximize' if each.maximize else 'minimize'} {each.name}" for each in (objective, *theirs)
            ]
            raise InputError(
                f"it did not {goals[0]}, so its scores say nothing here. It was to {' and '.join(goals[1:])}."
            )
    trials = [
        EarlierTrial(
            each.params, each.progress.scores if each.feasible else {}, each.state, each.progress.step
        )
        for each in source.trials()
        if each.state in _TELLING and not each.discarded
    ]
    return Found(trials)
