"""Compares what the broker holds with what the trials wrote in their diary, and with an undisturbed run."""

from __future__ import annotations

import json
import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from hpod.client.client import Client
from hpod.model import codec
from hpod.model.messages import KINDS, Ended, Queue
from hpod.model.states import Outcome
from hpod.results.trial import TrialResult, record_of
from hpod.store.store import Store
from scripts.chaos_run.project import train

FINDINGS = ("lost", "counted twice", "stuck", "orphans")


@dataclass(frozen=True)
class Finding:
    kind: str
    text: str


def read_diary(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def check(store: Store, name: str, diary: list[dict]) -> list[Finding]:
    """For an experiment of the chaos project, once its driver has left."""
    experiment = Client(store).experiment(name)
    status, trials = experiment.status(), experiment.trials()
    if status.state != "completed":
        return [
            Finding("stuck", f"{name} is {status.state}: {status.waiting or status.reason} {status.trials}")
        ]
    found = []
    if [each.number for each in trials] != list(range(status.budget or 0)):
        found.append(Finding("lost", f"{name} has {len(trials)} trials, not {status.budget}"))
    entries = defaultdict(list)
    for entry in diary:
        entries[entry["trial"]].append(entry)
    for trial in trials:
        found += _check_trial(trial, entries[trial.number])
        found += _check_ends(store, experiment.id, trial)
    if status.steps != (heard := sum(record_of(each).heard for each in trials)):
        found.append(
            Finding("counted twice", f"{name} counts {status.steps} steps, but its trials made {heard}")
        )
    for queue in (*KINDS, Queue.WORK):
        if pending := store.queues.depth(queue, experiment.id).pending:
            found.append(Finding("stuck", f"{name} has {pending} pending messages in {queue.value}"))
    return found + list(_check_checkpoints(store, experiment.id, trials))


def _undisturbed(trial: TrialResult) -> list[tuple[float, float]]:
    """The memory and the loss after each step."""
    draws, memory, steps = random.Random(trial.seed), 0.0, []
    for step in range(1, trial.step + 1):
        memory = train.next_memory(memory, draws.random())
        steps.append((memory, train.loss(trial.params["x"], step, memory)))
    return steps


def _check_trial(trial: TrialResult, entries: list[dict]) -> Iterator[Finding]:
    who, history = f"trial {trial.number}", trial.history()
    if trial.state not in ("completed", "stopped"):
        yield Finding("lost", f"{who} is {trial.state}: {trial.reason}")
        return
    steps = Counter(each["step"] for each in history)
    if twice := [step for step, times in steps.items() if times > 1]:
        yield Finding("counted twice", f"{who} has the steps {twice} more than once")
    if (counted := record_of(trial).progress.reports) > trial.step:
        yield Finding("counted twice", f"{who} counts {counted} reports for {trial.step} steps")
    written = {(each["step"], each["loss"]) for each in entries if "step" in each}
    values = [each["metrics"]["loss"] for each in history]
    if values != [value for _, value in _undisturbed(trial)] or not written >= set(enumerate(values, 1)):
        yield Finding("lost", f"{who} has the steps {list(steps)}, unlike its diary or an undisturbed run")
    if values and trial.score != min(values):
        yield Finding("lost", f"{who} scores {trial.score}, but its best value is {min(values)}")
    last = next(each for each in reversed(record_of(trial).attempts) if each.counted)
    made = max((each.get("step", 0) for each in entries if each["pid"] == last.pid), default=last.from_step)
    if last.outcome in (Outcome.COMPLETED, Outcome.STOPPED) and max(made, last.from_step) != trial.step:
        yield Finding("lost", f"{who} made {made} steps, but the broker has {trial.step}")


def _check_ends(store: Store, experiment: str, trial: TrialResult) -> Iterator[Finding]:
    """Every end that the broker holds is either its attempt's outcome or shown as superseded."""
    record = record_of(trial)
    for ticket in range(1, record.tickets + 1):
        attempt = record.attempt(ticket)
        for message in store.queues.results(experiment, trial.number, ticket):
            shown = attempt.outcome if attempt else None
            if isinstance(message.body, Ended) and shown not in (message.body.outcome, Outcome.SUPERSEDED):
                yield Finding("lost", f"trial {trial.number}'s end ({message.body.outcome}) shows as {shown}")
    if (finishes := sum(each.outcome is Outcome.COMPLETED for each in record.attempts)) > 1:
        yield Finding("counted twice", f"trial {trial.number} completed {finishes} times")


def _check_checkpoints(store: Store, experiment: str, trials: list[TrialResult]) -> Iterator[Finding]:
    held = {blob.id for each in trials for blob in record_of(each).blobs()}
    stored = store.blobs.ids(experiment)
    if stored - held:
        yield Finding("orphans", f"checkpoints that no trial holds: {sorted(stored - held)}")
    if held - stored:
        yield Finding("lost", f"checkpoints that are gone: {sorted(held - stored)}")
        return
    for trial in (each for each in trials if record_of(each).best):
        best = record_of(trial).best
        archive = b"".join(store.blobs.pieces(best.blob))
        if codec.pack({"memory": _undisturbed(trial)[best.progress.step - 1][0]}) not in archive:
            yield Finding("lost", f"trial {trial.number}'s checkpoint is not of step {best.progress.step}")
