"""`hpod extend`: the leaders of an experiment as the trials of a new, longer one."""

from __future__ import annotations

import dataclasses
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hpod.client import longer
from hpod.client.reading import BrokerSource
from hpod.client.submitting import comparable
from hpod.model.errors import HpodError, InputError
from hpod.model.experiment import Experiment, Extended, Revision, Round, Standing
from hpod.model.messages import Blob, Checkpoint
from hpod.model.trial import Trial
from hpod.model.units import count
from hpod.results import ranking
from hpod.results.results import Results
from hpod.results.trial import record_of
from hpod.spec import checks
from hpod.spec.differences import differences
from hpod.spec.settings import Settings
from hpod.store.blobs import Bucket
from hpod.store.keys import key
from hpod.store.store import Store


@dataclass(frozen=True)
class Extension:
    """What is to be done. Its trials still name the blobs of the experiment that they come from."""

    link: Extended
    revision: Revision
    settings: Settings
    trials: list[Trial]
    notes: list[str]
    warnings: list[str]


def plan(source: BrokerSource, top: int, max_steps: int, from_start: bool, sets: Sequence[str]) -> Extension:
    if top < 1 or max_steps < 1:
        raise InputError(f"top and max_steps must be 1 or more, got {top} and {max_steps}.")
    name = source.record().name
    leaders = _leaders(source, top)
    revision = source.revision(leaders[0].attempts[-1].revision if leaders[0].attempts else 0)
    old = source.settings(revision.number)
    if max_steps <= (reached := max(each.progress.step for each in leaders)):
        raise InputError(f"The leaders of {name} have reached step {reached}. Give a larger --max-steps.")
    settings, notes = longer.settings_for(old, reached, max_steps, len(leaders), sets)
    trials = [_successor(each, number, old, settings, from_start) for number, each in enumerate(leaders)]
    warnings = [] if len(leaders) == top else [f"{name} has only {count(len(leaders), 'leader')} to extend."]
    for leader, trial in zip(leaders, trials, strict=True):
        start = f"its checkpoint at step {trial.latest.progress.step}" if trial.latest else "the start"
        notes.append(f"Trial {trial.number} is trial {leader.number} of {name}, from {start}.")
        if not trial.latest and not from_start:
            warnings.append(
                f"Trial {leader.number} has no checkpoint to go on from, so it starts over. Those of the "
                f"best {old.checkpoint.keep} are kept (checkpoint.keep), if the code calls trial.track or "
                "writes to trial.checkpoint_dir."
            )
        if leader.schedule and not trial.latest:
            warnings.append(f"A scheduler changed trial {leader.number} as it ran, and that is not repeated.")
        theirs = source.revision(leader.revision)
        is_same_code = theirs.code.digest == revision.code.digest
        if not is_same_code or source.settings(theirs.number).config != old.config:
            warnings.append(
                f"Trial {leader.number} ran with other code or constants than trial {leaders[0].number}, "
                "and now gets those."
            )
    if any(each.latest for each in trials):
        warnings.append(
            "A schedule that is tied to the old length, such as a cosine decay of the learning rate, does "
            "not stretch. If the code has one, use --from-start."
        )
    link = Extended(name, tuple(each.number for each in leaders), from_start)
    return Extension(link, revision, settings, trials, notes, warnings)


def _leaders(source: BrokerSource, top: int) -> list[Trial]:
    """One run of each of the best configurations. With several objectives the front goes first."""
    results = Results(source)
    objectives = source.overview().objectives
    front = results.pareto if len(objectives) > 1 else []
    leaders: dict[int, Trial] = {}
    for trial in map(record_of, [*front, *ranking.ranked(results.trials, objectives)]):
        leaders.setdefault(trial.point, trial)
    if not leaders:
        raise HpodError(f"{results.name} has no trial with a score, so there is nothing to extend.")
    if any(each.returns_score for each in leaders.values()):
        raise InputError(
            f"{results.name} runs an Optuna objective, which decides by itself how long it trains."
        )
    return list(leaders.values())[:top]


def _successor(leader: Trial, number: int, old: Settings, new: Settings, from_start: bool) -> Trial:
    checkpoint = None if from_start else leader.best
    if checkpoint and (checkpoint.progress.fold or checkpoint.progress.is_of_late_state):
        checkpoint = None  # training cannot go on from such a state
    then = leader.scored_with
    params = then.params if then and checkpoint and then.step == checkpoint.progress.step else leader.params
    fixed = {old.steps_parameter, *(set(old.space.names) - set(new.space.names))}
    params = {name: value for name, value in params.items() if name not in fixed}
    trial = Trial(number, number, params, leader.seed, baseline=leader.baseline, asked=leader.asked)
    if checkpoint:
        trial.latest = trial.best = checkpoint
        trial.progress = checkpoint.progress.copy()
        trial.heard = checkpoint.progress.step
        trial.files = leader.files
        trial.outputs = leader.outputs
    return trial


def start(store: Store, extension: Extension, name: str | None) -> tuple[Experiment, bool]:
    """The experiment, and whether it is new. The same extension is continued if it has not ended."""
    family = name or checks.safe_name(f"{extension.link.name}-extended")
    checks.check_settings(dataclasses.replace(extension.settings, name=family))
    while True:
        taken = {each.name: each for each in store.experiments.named_like(family)}
        for record in taken.values():
            if _is_continued(store, record, extension) and name in (None, record.name):
                return record, False
        if name in taken:
            raise InputError(f"An experiment named {name} exists. Choose another name.")
        names = (family, *(f"{family}-{number}" for number in range(2, len(taken) + 2)))
        if created := _create(store, extension, next(each for each in names if each not in taken), family):
            return created, True


def _is_continued(store: Store, record: Experiment, extension: Extension) -> bool:
    if record.extends != extension.link or record.state.ended:
        return False
    stored = BrokerSource(store, record.id, record.name).settings(0)
    return not differences(comparable(stored), comparable(extension.settings))


def _create(store: Store, extension: Extension, name: str, family: str) -> Experiment | None:
    """None if somebody else took the name first. It owns copies, so that either experiment can be deleted."""
    settings = dataclasses.replace(extension.settings, name=name)
    experiment = secrets.token_hex(8)
    now = store.leases.now()
    record = Experiment(experiment, name, family, str(Path.cwd()), now, settings.pool, settings.priority)
    record = dataclasses.replace(record, extends=extension.link)

    def copy(bucket: Bucket, blob: Blob, to: str | None) -> Blob:
        stored = bucket.put(key(experiment, secrets.token_hex(8)), bucket.pieces(blob), to)
        return dataclasses.replace(stored, has_links=blob.has_links)

    is_created = False
    try:
        old = extension.revision
        code = dataclasses.replace(old.code, blob=copy(store.code, old.code.blob, None))
        store.experiments.add_revision(experiment, Revision(0, settings.to_dict(), old.seed, code))
        trials = [dataclasses.replace(each, updated=now) for each in extension.trials]
        for trial in trials:
            to = settings.checkpoint.to
            trial.files = trial.files and copy(store.blobs, trial.files, to)
            trial.outputs = trial.outputs and copy(store.blobs, trial.outputs, to)
            if saved := trial.best:
                trial.latest = trial.best = Checkpoint(copy(store.blobs, saved.blob, to), saved.progress)
        # No driver can know of the experiment yet. Its first takes over from this round as from any other.
        standing = Standing(counts={"queued": len(trials)}, points=len(trials))
        token = secrets.token_hex(8)
        store.journal.commit(
            store.journal.prepare(experiment, Round(0, now, standing, trials=trials), token), token
        )
        is_created = store.experiments.create(record)
    finally:
        if not is_created:
            store.experiments.delete(experiment)
    return record if is_created else None
