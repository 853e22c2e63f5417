"""One trial in a real trial's processes, with no broker behind it: `hpod try` and `hpod rerun`."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import os
import signal
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hpod.devices.layout import Layout
from hpod.devices.placement import Placement, place, process_count, why_never
from hpod.model import archive, codec
from hpod.model.errors import HpodError
from hpod.model.experiment import Revision
from hpod.model.messages import Reported, Work
from hpod.model.progress import Progress
from hpod.model.states import Outcome
from hpod.runtime import outputs, protocol, workspace
from hpod.runtime.attempt_end import AttemptEnd
from hpod.runtime.job import Folders, Job
from hpod.worker import jobs
from hpod.worker.environment import prepared_here
from hpod.worker.execution import Execution
from hpod.worker.launcher import ForkLauncher
from hpod.worker.local_revision import LocalRevision
from hpod.worker.scratch import Scratch, remove

_INTERRUPTED = AttemptEnd(Outcome.CANCELLED, "it was interrupted", cut_short=True)


@dataclass
class Rehearsal:
    """What one trial was seen to do."""

    params: dict[str, Any]
    end: AttemptEnd = _INTERRUPTED
    seconds: float = 0.0
    command: list[str] | None = None
    received: dict[str, Any] | None = None
    lines: list[tuple[str, dict[str, float]]] = field(default_factory=list)
    steps: list[tuple[int, float]] = field(default_factory=list)  # each with the seconds since the start
    progress: Progress = field(default_factory=Progress)
    checkpoint_step: int | None = None
    files: dict[str, dict[str, int]] = field(default_factory=dict)  # sizes by name, for each folder
    warnings: list[str] = field(default_factory=list)


class Foreground:
    """`code` is the folder of the unpacked snapshot. The trial is stopped at `most_steps`."""

    def __init__(
        self,
        revision: Revision,
        code: Path,
        work: Work,
        layout: Layout,
        scratch: Scratch,
        most_steps: int | None,
        environ: Mapping[str, str] = os.environ,
    ) -> None:
        self._revision = LocalRevision(revision, environ)
        self._revision.furnish(code)
        self._settings = self._revision.settings
        self._code = code
        self._work = dataclasses.replace(work, rungs=(most_steps,) if most_steps else ())
        self._layout = layout
        self._scratch = scratch
        self._folders = Folders(scratch.new_path("attempt"))
        self._seen = Rehearsal(work.params)
        self._execution: Execution | None = None
        self._began = 0.0
        self._threads: int | None = None  # None: its share of this machine

    async def run(self) -> Rehearsal:
        resources = self._settings.resources
        never = why_never(self._layout, resources)
        if unfit := (f"a trial {never}" if never else self._revision.why_unfit()):
            raise HpodError(f"This machine cannot run the trial: {unfit}.")
        if self._settings.has_environment:
            print("Preparing the environment.", file=sys.stderr, flush=True)
            self._revision.build.ready = await prepared_here(self._revision.environment_order(self._code))
        placement = place(self._layout, (), self._revision.request(None))
        if not isinstance(placement, Placement):
            raise HpodError(f"This machine cannot run the trial now: it {placement.reason}.")
        ranks = process_count(placement, resources)
        recipe = self._revision.recipe(self._threads or max(1, placement.threads // ranks))
        where = jobs.Place(self._layout.machine, placement, self._folders, self._code, None)
        launcher = ForkLauncher(self._scratch)
        try:
            processes = await launcher.start(recipe, ranks, None)
            self._execution = Execution(processes, self._hear, self._settings.grace_s)
            with jobs.for_ranks(self._revision, self._work, where, ranks) as each_job:
                await self._watch(self._execution, each_job)
        finally:
            await launcher.close()
        return self._seen

    async def _watch(self, execution: Execution, each_job: list[Job]) -> None:
        job = each_job[0]
        seen = self._seen
        if job.ranks is not None:
            workspace.lay_out(job.code, job.links, job.work)
        if not job.command:
            seen.received = job.config
        if timeout_s := self._settings.timeout_s:
            execution.time_out(timeout_s)
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, execution.kill, _INTERRUPTED)
        self._began = time.time()
        seen.end = await self._execute(
            execution, [dataclasses.replace(each, rehearsal=True) for each in each_job]
        )
        seen.seconds = time.time() - self._began
        self._warn(*seen.end.warnings, *outputs.gather(job, self._folders.outputs))
        seen.files |= {"dir": _sizes(self._folders.files), "outputs": _sizes(self._folders.outputs)}

    async def _execute(self, execution: Execution, each_job: list[Job]) -> AttemptEnd:
        """With its output on standard error."""
        loop = asyncio.get_running_loop()
        reader, writer = os.pipe()
        os.set_blocking(reader, False)
        loop.add_reader(reader, self._show_output, reader)
        end, _ = await execution.run(each_job, [writer, os.dup(writer)])
        while self._show_output(reader):
            pass
        loop.remove_reader(reader)
        os.close(reader)
        return end

    def _show_output(self, reader: int) -> bool:
        with contextlib.suppress(BlockingIOError):
            if data := os.read(reader, 1 << 16):
                sys.stderr.buffer.write(data)
                sys.stderr.buffer.flush()
                assert self._execution is not None
                self._execution.note_activity()
                return True
            asyncio.get_running_loop().remove_reader(reader)
        return False

    def _hear(self, news: protocol.News) -> None:
        seen = self._seen
        if isinstance(news, protocol.Report):
            report = codec.decode(Reported, news.body)
            seen.progress.add(report.step, report.metrics, self._settings.scoring, report.decisive)
            seen.progress.fold = report.fold
            if report.advanced:
                seen.steps.append((report.step, report.time - self._began))
            if news.waits_at is not None and self._execution:
                self._execution.tell(protocol.Leave(protocol.HaltReason.STOP))
        elif isinstance(news, protocol.StateSaved):
            folder = self._folders.root / Path(news.folder).name
            if news.best:
                seen.checkpoint_step = news.progress.step
                seen.files["checkpoint"] = _sizes(folder)
            remove(folder)
        elif isinstance(news, protocol.Warn):
            self._warn(news.text)
        elif isinstance(news, protocol.CommandBuilt):
            seen.command = news.words
        elif isinstance(news, protocol.ArgumentsParsed):
            seen.received = news.values
        elif isinstance(news, protocol.LineRead):
            seen.lines.append((news.text, news.metrics))

    def _warn(self, *warnings: str) -> None:
        self._seen.warnings = list(dict.fromkeys([*self._seen.warnings, *warnings]))


def _sizes(folder: Path) -> dict[str, int]:
    names = (name for name, _ in (archive.files_under(folder) if folder.is_dir() else ()))
    return {
        name: (folder / name).lstat().st_size
        for name in names
        if not name.startswith(".hpod") and not (folder / name).is_dir()
    }
