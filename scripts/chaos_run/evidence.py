"""All that the checker judges by: what was ordered, what the trials wrote down, and what hpod shows."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgpack

from hpod.client.client import Client
from hpod.model.messages import KINDS, Ended, Queue
from hpod.results.trial import TrialResult, record_of
from hpod.store.store import Store


@dataclass
class Orders:
    settings: dict[str, Any]  # after the last update
    first_trials: int
    standstills: list[tuple[float, float]] = field(default_factory=list)  # when hpod said that nothing ran
    unanswered: str | None = None  # a request
    calm_since: float = 0.0


@dataclass
class Evidence:
    orders: Orders
    diary: list[dict]
    status: dict
    trials: list[dict]  # as in `hpod show --json`, and what `_trial` adds
    winner: dict  # what `hpod best --json --checkpoint` printed, and its `model`; or its `error`
    pending: dict[str, int]  # messages by queue
    held: set[str]  # checkpoints that trials refer to
    stored: set[str]


def read_diary(path: Path) -> list[dict]:
    # The last line may be half written.
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def collect(store: Store, name: str, diary: list[dict], orders: Orders, env: Mapping[str, str]) -> Evidence:
    """Once the experiment's driver has left."""
    experiment = Client(store).experiment(name)
    trials = experiment.trials()
    stored = set(store.blobs.ids(experiment.id))
    return Evidence(
        orders=orders,
        diary=diary,
        status=experiment.status().to_dict(),
        trials=[_trial(store, experiment.id, each, stored) for each in trials],
        winner=_winner(name, env),
        pending={
            each.value: store.queues.depth(each, experiment.id).pending for each in (*KINDS, Queue.WORK)
        },
        held={blob.id for each in trials for blob in record_of(each).blobs()},
        stored=stored,
    )


def _trial(store: Store, experiment: str, trial: TrialResult, stored: set[str]) -> dict:
    record = record_of(trial)
    ends = []  # each end that the broker holds, and the outcome that its attempt shows
    for ticket in range(1, record.tickets + 1):
        attempt = record.attempt(ticket)
        for message in store.queues.results(experiment, trial.number, ticket):
            if isinstance(message.body, Ended):
                ends.append((message.body.outcome.value, attempt and attempt.outcome.value))
    model = None
    if record.best and record.best.blob.id in stored:
        with tempfile.TemporaryDirectory() as folder:
            store.blobs.extract(record.best.blob, Path(folder, "checkpoint"))
            model = _read_model(Path(folder, "checkpoint"))
    more = {"history": trial.history(), "reports": record.progress.reports, "ends": ends, "model": model}
    return trial.to_dict() | more


def _winner(name: str, env: Mapping[str, str]) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        target = Path(folder, "winner")
        done = subprocess.run(
            [sys.executable, "-m", "hpod", "best", name, "--json", "--checkpoint", target],
            env={**env, "XDG_CACHE_HOME": folder},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            return {"error": done.stderr.strip()}
        return json.loads(done.stdout) | {"model": _read_model(target)}


def _read_model(folder: Path) -> dict:
    file = folder / "model.msgpack"
    try:
        return msgpack.unpackb(file.read_bytes())
    except (OSError, ValueError):
        return {"lineage": [], "unreadable": sorted(each.name for each in folder.iterdir())}
