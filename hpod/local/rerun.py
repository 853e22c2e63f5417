"""`hpod rerun`: a stored trial again, in the foreground."""

from __future__ import annotations

import asyncio
import dataclasses
import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpod.client.reading import BrokerSource
from hpod.client.snapshot import packages
from hpod.client.snapshot.snapshot import listed
from hpod.devices.environment import THREAD_VARIABLES
from hpod.devices.layout import Layout
from hpod.local.foreground import Foreground, Rehearsal
from hpod.model import codec
from hpod.model.archive import OUTPUT_MARK
from hpod.model.errors import HpodError, InputError, did_you_mean
from hpod.model.experiment import Revision
from hpod.model.messages import Reported, Work
from hpod.model.names import flatten
from hpod.model.progress import Progress
from hpod.model.trial import Trial
from hpod.runtime import protocol
from hpod.runtime.attempt_end import AttemptEnd
from hpod.runtime.job import Job
from hpod.runtime.startup import hpod_post_mortem
from hpod.spec.settings import Settings
from hpod.worker.execution import Execution
from hpod.worker.scratch import Scratch, remove

_FOR_EVER_S = 1e8


@dataclass(frozen=True)
class Replay:
    """What a trial ran with, and the user's changes."""

    trial: Trial
    revision: Revision
    settings: Settings
    work: Work
    threads: int | None

    @classmethod
    def of(cls, source: BrokerSource, trial: Trial, changes: Mapping[str, Any]) -> Replay:
        last = trial.attempts[-1] if trial.attempts else None
        revision = source.revision(last.revision if last else trial.revision)
        settings = source.settings(revision.number)
        params = trial.declared
        answers = trial.all_answers
        seed = trial.seed
        known = {*params, *settings.space.names, *flatten(settings.config, ".")}
        for name, value in changes.items():
            bare = name.removeprefix("config.")
            if bare in answers:
                answers[bare] = value
            elif bare in known or bare != name:
                params[bare] = settings.space[bare].prior.coerce(value) if bare in settings.space else value
            elif name == "seed":
                if type(value) is not int or not 0 <= value < 2**32:
                    raise InputError(
                        f"--set seed: expected a whole number from 0 to 2**32 - 1, got {value!r}."
                    )
                seed = value
            else:
                advice = did_you_mean(name, [*known, *answers]) or f" To add it, write config.{name}."
                raise InputError(f"--set {name}: trial {trial.number} has no such value.{advice}")
        work = Work(trial.number, 1, 1, revision.number, params, seed, Progress())
        work = dataclasses.replace(work, answers=answers, offers=trial.offers, point=trial.point)
        return cls(trial, revision, settings, work, last.threads if last else None)

    def doubts(self) -> Iterator[str]:
        """Why it may not go as it did."""
        now = packages.installed()
        then = self.revision.code.packages
        if changed := [
            f"{name} {then[name]} -> {now[name]}" for name in then if now.get(name, then[name]) != then[name]
        ]:
            yield f"Packages have changed since the submit: {listed(changed)}."
        if self.trial.schedule:
            yield "A scheduler changed this trial as it ran. It now has its last values from the start."


class Rerun(Foreground):
    """The trial has this process's own standard streams, and no time limit."""

    def __init__(
        self, replay: Replay, code: Path, layout: Layout, scratch: Scratch, most_steps: int | None, pdb: bool
    ) -> None:
        # The thread count of the original counts for more than this shell's.
        dropped = THREAD_VARIABLES if replay.threads else ()
        environ = {name: value for name, value in os.environ.items() if name not in dropped}
        environ |= {hpod_post_mortem.VARIABLE: "1"} if pdb else {}
        super().__init__(replay.revision, code, replay.work, layout, scratch, most_steps, environ)
        self._settings = dataclasses.replace(self._settings, timeout_s=None, grace_s=_FOR_EVER_S)
        self._threads = replay.threads
        self._best = scratch.new_path("best")
        self.output = 1  # the descriptor for its standard output
        self.reports: list[Reported] = []

    def run_now(self) -> Rehearsal:
        return asyncio.run(self.run())

    async def _execute(self, execution: Execution, each_job: list[Job]) -> AttemptEnd:
        end, _ = await execution.run(each_job, [os.dup(each) for each in (self.output, 2, 0)])
        return end

    def _hear(self, news: protocol.News) -> None:
        if isinstance(news, protocol.Report):
            self.reports.append(codec.decode(Reported, news.body))
        if isinstance(news, protocol.StateSaved) and news.best:
            remove(self._best)
            (self._folders.root / Path(news.folder).name).rename(self._best)
            self._seen.checkpoint_step = news.progress.step
        else:
            super()._hear(news)

    def deliver(self, target: Path) -> None:
        """Its best checkpoint, or else what it wrote in its working directory, as `hpod best` gives them."""
        folder = self._best if self._best.exists() else self._folders.outputs
        if not folder.is_dir():
            raise HpodError(f"The trial saved no checkpoint and wrote no file, so {target} is not made.")
        shutil.copytree(folder, target, symlinks=True, dirs_exist_ok=True)
        (target / OUTPUT_MARK).touch()


def compare(source: BrokerSource, replay: Replay, reports: list[Reported]) -> tuple[bool | None, str]:
    """Whether the objectives took the trial's own values again, and that in a sentence."""
    names = [each.name for each in replay.settings.objectives]

    def values(of: Any) -> list[tuple[int, str, str]]:
        return [
            (each.step, name, repr(each.metrics[name]))
            for each in of
            for name in names
            if name in each.metrics
        ]

    before = values(source.reports(replay.trial))
    now = values(reports)
    while before and now and now[0][0] < before[0][0]:  # an extended trial has only its later steps
        del now[0]
    if not before or not now:
        return None, ""
    for old, new in zip(before, now, strict=False):
        if old != new:
            return False, (
                f"It differs from trial {replay.trial.number} from step {old[0]} on, where {old[1]} was "
                f"{old[2]} and is now {new[2]}. Look for a generator that is not seeded with the trial's "
                "seed, or for other data, devices or packages."
            )
    last = now[min(len(before), len(now)) - 1][0]
    return (
        True,
        f"Up to step {last}, every {' and '.join(names)} is exactly that of trial {replay.trial.number}.",
    )
