"""One attempt, from its claim until the broker has acknowledged its end."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import itertools
import logging
import os
import signal
import socket
import time
from collections.abc import Callable, Hashable
from pathlib import Path

from hpod.devices.placement import Placement, process_count
from hpod.model import codec
from hpod.model.errors import HpodError
from hpod.model.messages import Blob, Ended, Halt, Started, Usage, Warned, Work
from hpod.model.states import FAILURES, Outcome
from hpod.runtime import outputs, protocol
from hpod.runtime.attempt_end import AttemptEnd, says_disk_is_full
from hpod.runtime.job import Folders, Job
from hpod.store.keys import key
from hpod.store.queues import Letter, kind_of
from hpod.store.work import Orders, work_id
from hpod.worker import disk_fault, jobs
from hpod.worker.cancel_scope import CancelScope, WaitCancelledError
from hpod.worker.context import Context
from hpod.worker.execution import Execution
from hpod.worker.launcher import LaunchError, Processes
from hpod.worker.local_experiment import LocalExperiment
from hpod.worker.local_revision import LocalRevision
from hpod.worker.output import Output
from hpod.worker.packer import Tenant
from hpod.worker.relay import Relay
from hpod.worker.saves import Save, Saves
from hpod.worker.scratch import remove
from hpod.worker.stepping_aside import SteppingAside
from hpod.worker.transfers import Payload

log = logging.getLogger(__name__)

_CANCEL_TERM_S = 2.0
_CANCEL_KILL_S = 5.0
_CANCEL_UPLOAD_S = 10.0
_QUICK_S = 0.1  # such trials come too fast to read about
_SHORT_S = 2.0  # longer trials do not notice a fork
_MOST_WARNINGS = 10
_SMALL_CODE_BYTES = 16 << 10
_DRAINED = AttemptEnd(Outcome.PREEMPTED, "its worker was told to stop")
_CANCELLED = AttemptEnd(Outcome.CANCELLED, cut_short=True)


class Attempt:
    def __init__(
        self,
        context: Context,
        identity: str,
        experiment: LocalExperiment,
        revision: LocalRevision,
        work: Work,
        placement: Placement,
    ) -> None:
        self.experiment = experiment
        self.work = work
        self.placement = placement
        self.identity = identity
        self.id = work_id(experiment.id, work)
        self.began = time.monotonic()
        self.shared = False  # other trials have been on its devices
        self.waiting: tuple[int, float] | None = None  # for a verdict on this step, since then
        self.cleared = 0
        self.aside = SteppingAside(self._tell_trial)
        self._context = context
        self._revision = revision
        self._folders = Folders(context.scratch.new_path("attempt"))
        self._output = Output(context, experiment.id, work.trial, work.ticket)
        self._saves = Saves(self._upload_checkpoint, self._post, self._warn)
        self._relay = Relay(context.contact, experiment.id, self.id)
        self._downloading = CancelScope()
        self._uploading = CancelScope()
        self._hurried = False
        self._lost_reports = False  # a cancel did not wait for them
        self._ended: Ended | None = None
        self._uploads = itertools.count()
        self._sequence = 0
        self._warnings: list[str] = []
        self._told: set[str] = set()  # the trial's warnings that were posted as they came
        self._job: Job | None = None
        self._threads: int | None = None
        self._processes: Processes | None = None
        self._execution: Execution | None = None
        self._tenant: Tenant | None = None
        self._halt: Halt | None = None
        self._called_off: AttemptEnd | None = None  # it is to end thus if it has not started yet
        self._stateful = self._draining = False
        self._at_fault = False  # the machine is

    @property
    def can_step_aside(self) -> bool:
        """Whether it would carry on where it left."""
        is_kept = self.aside.can_resume and not self._saves.has_failed
        return is_kept and not self.experiment.starts_over

    async def run(self, freed: Callable[[], None]) -> None:
        """`freed` is called when the worker can take its next trial; uploads may go on after that."""
        try:
            end, usage = await self._execute()
        except LaunchError as error:
            killed = error.code is None or error.code in (-signal.SIGKILL, -signal.SIGTERM)
            end = AttemptEnd(Outcome.LOST if killed else Outcome.CRASHED, str(error), error.output)
            usage = Usage()
        except (HpodError, OSError) as error:
            end = self._failed_start(error)
            usage = Usage()
        finally:
            self._output.close()
            self._relay.close()
            self.waiting = None
        ended = time.time()
        freed()
        await self._conclude(self._judged(end), usage, ended)

    def obey(self, orders: Orders) -> None:
        self._relay.stir()
        self.cleared = max(self.cleared, orders.cleared)
        if orders.hurry and not self._hurried:
            self._hurried = True
            asyncio.get_running_loop().call_later(_CANCEL_UPLOAD_S, self._hurry)
        if orders.halt and orders.halt is not self._halt:
            self._halt = orders.halt
            self.waiting = None
            self._call_off(AttemptEnd(Outcome.PAUSED) if orders.halt is Halt.PAUSE else _CANCELLED)
            if orders.halt is Halt.DROP:
                self._uploading.cancel("the attempt no longer counts")
            if self._execution:
                self._execution.tell(protocol.Leave(protocol.HaltReason(orders.halt.value)))
                if orders.halt in (Halt.CANCEL, Halt.DROP):
                    self._execution.kill(_CANCELLED, _CANCEL_TERM_S, signal.SIGTERM)
                    self._execution.kill(_CANCELLED, _CANCEL_KILL_S)
        elif self.waiting and self.waiting[0] <= self.cleared:
            self.train_on()

    def train_on(self) -> None:
        if self.waiting and self._execution:
            self._execution.tell(protocol.Go(self.waiting[0]))
        self.waiting = None

    def drain(self) -> None:
        self._draining = True
        self._call_off(self._called_off or _DRAINED)
        if self._execution:
            self._execution.tell(protocol.Leave(protocol.HaltReason.DRAIN))
            # One with nothing to save would only lose the time until its next report.
            if not self._stateful:
                self._execution.kill(_DRAINED, 0.5)

    def end_drain(self) -> None:
        """The notice has run out."""
        if self._execution:
            self._execution.kill(_DRAINED)

    def end_now(self, end: AttemptEnd) -> None:
        self._halt = Halt.DROP
        self._call_off(end)
        self._uploading.cancel(end.reason)
        if self._execution:
            self._execution.tell(protocol.Leave(protocol.HaltReason.DROP))
            self._execution.kill(end)

    def _tell_trial(self, message: protocol.ToTrial) -> None:
        if self._execution:
            self._execution.tell(message)

    def _call_off(self, end: AttemptEnd) -> None:
        self._called_off = end
        self._downloading.cancel("it was called off")

    def _hurry(self) -> None:
        self._uploading.cancel("the trial was cancelled before the upload had finished")
        sequence = self._context.spool.withdraw_reports(self.experiment.id, self.work.trial, self.work.ticket)
        if sequence is not None:
            self._sequence = sequence
            self._lost_reports = True
            if self._ended:
                self._post_end(self._ended)

    def _failed_start(self, error: Exception) -> AttemptEnd:
        if isinstance(error, WaitCancelledError) and self._called_off:
            return self._called_off
        size = jobs.prepared_bytes(self._revision, self.work)
        remove(self._folders.root)
        if fault := disk_fault.in_preparing(error, self._context.scratch.root, size):
            return self._blame_machine(fault)
        return AttemptEnd(Outcome.ERROR, f"it could not be started: {error}")

    def _blame_machine(self, fault: disk_fault.DiskFault) -> AttemptEnd:
        self._at_fault = True
        if not self.experiment.eligibility.fault:
            log.warning("This worker takes no trial of %s: %s.", self.experiment.record.name, fault.reason)
        self.experiment.eligibility.note_fault(fault)
        return AttemptEnd(Outcome.PREEMPTED, f"on {socket.gethostname()}, {fault.reason}")

    async def _execute(self) -> tuple[AttemptEnd, Usage]:
        context = self._context
        settings = self._revision.settings
        if self.work.solo:  # it is suspected of killing its supervisor, and must be seen to have started
            self._post_start()
            await context.spool.acknowledged()
        ranks = process_count(self.placement, settings.resources) if context.launcher.isolates else 1
        code = await jobs.prepare(
            context, self.experiment.id, self._revision, self.work, self._folders, self._downloading
        )
        recipe = self._revision.recipe(max(1, self.placement.threads // ranks))
        self._threads = recipe.threads
        reuse: Hashable | None = None
        if settings.isolation == "reuse" and not settings.resources.distributed and not settings.command:
            reuse = (self.experiment.id, self._revision.number, self.placement.devices, recipe)
        self._processes = processes = await context.launcher.start(recipe, ranks, reuse)
        if (
            not reuse
            and ranks == 1
            and (expected_s := self.experiment.workload.attempt_s or _SHORT_S) <= _SHORT_S
        ):
            context.launcher.fork_ahead(recipe, expected_s)
        try:
            if self._called_off:
                return self._called_off, Usage()
            self._post_start()
            place = jobs.Place(
                context.layout.machine, self.placement, self._folders, code, processes.resident
            )
            with jobs.for_ranks(self._revision, self.work, place, ranks) as each_job:
                return await self._watch(processes, each_job)
        finally:
            context.launcher.release(processes, reuse)

    async def _watch(self, processes: Processes, each_job: list[Job]) -> tuple[AttemptEnd, Usage]:
        self._execution = execution = Execution(processes, self._hear, self._revision.settings.grace_s)
        self._output.on_output = execution.note_activity
        self._job = each_job[0]
        if (timeout_s := self._revision.settings.timeout_s) and self._context.launcher.isolates:
            execution.time_out(timeout_s)
        packer = self._context.packer
        self._tenant = tenant = Tenant(self.experiment.id, self.placement, processes.pids[0])
        packer.note_start(tenant)
        outcome = Outcome.LOST
        try:
            end, usage = await execution.run(each_job, self._output.open())
            outcome = end.outcome
            return end, usage
        finally:
            self._execution = self._tenant = None
            packer.note_end(tenant, outcome)

    def _hear(self, news: protocol.News) -> None:
        if isinstance(news, protocol.Report):
            self._pass_on(news)
        elif isinstance(news, protocol.Suggested):
            self._put("asked", news.body, urgent=False)
        elif isinstance(news, protocol.Question) and self._execution:
            self._relay.ask(news, self._execution.tell)
        elif isinstance(news, protocol.StateSaved):
            folder = self._folders.root / Path(news.folder).name
            self._saves.add(Save(folder, news.progress, news.best), news.now)
        elif isinstance(news, protocol.Stateful):
            self._stateful = True
            self.aside.note_state(news.can_resume)
        elif isinstance(news, protocol.Offer):
            self.aside.note_offer()
        elif isinstance(news, protocol.Warn):
            self._tell(news.text)
        elif isinstance(news, protocol.StartedOver):
            self.experiment.starts_over = True
            remove(self._folders.outputs)

    def _pass_on(self, report: protocol.Report) -> None:
        self._put("reported", report.body, urgent=report.waits_at is not None)
        if self._tenant:
            self._context.packer.note_report(self._tenant, report.body)
        if report.waits_at is not None and self._halt is None:
            self.waiting = (report.waits_at, time.monotonic())
            if self.experiment.driver_is_silent or self._context.contact.away_since is not None:
                self.train_on()
        # Its next reports wait in the socket, and then it does.
        if self._context.spool.full and self._processes:
            self._processes.links[0].pause()
            self._context.spool.when_room(self._processes.links[0].resume)

    def _tell(self, warning: str) -> None:
        if warning not in self._told and len(self._told) < _MOST_WARNINGS:
            self._told.add(warning)
            self._post(Warned(warning))

    def _judged(self, end: AttemptEnd) -> AttemptEnd:
        if end.outcome is not Outcome.PREEMPTED or self._draining or self._at_fault:
            return end
        if self._halt in (Halt.CANCEL, Halt.DROP):
            return dataclasses.replace(end, outcome=Outcome.CANCELLED)
        if self.aside.reason:
            return dataclasses.replace(end, reason=self.aside.reason)
        # Free of charge as well, but counted, so that a trial which signals itself does come to an end.
        return dataclasses.replace(end, outcome=Outcome.LOST)

    async def _conclude(self, end: AttemptEnd, usage: Usage, ended: float) -> None:
        self._post_start()
        counts = self._halt is not Halt.DROP
        last = await self._saves.finish(wanted=counts)
        files = kept_outputs = None
        if counts and os.path.lexists(self._folders.root):
            files = await self._keep(self._folders.files, "files", "trial.dir")
            kept_outputs = await self._keep_outputs(end)
        if self._output.is_sending:
            with contextlib.suppress(WaitCancelledError):  # the log follows the end then
                await self._uploading.wait(self._output.sent())
        failed = end.outcome in FAILURES
        disk_was_full = failed and says_disk_is_full(f"{end.reason} {end.traceback}")
        if failed and not end.fatal:
            fault = await self._context.contact.call(
                disk_fault.in_training, self._folders.root, disk_was_full
            )
            if fault:
                end = self._blame_machine(fault)
        elif end.outcome is Outcome.COMPLETED:
            self.experiment.eligibility.note_success()
        for saved in last:
            self._post(saved)
        for warning in end.warnings:
            self._tell(warning)
        self._post_end(
            Ended(
                time=ended,
                outcome=end.outcome,
                reason=end.reason,
                traceback=end.traceback,
                stderr=self._output.errors if failed else "",
                usage=usage,
                shared=self.shared,
                files=files,
                warnings=tuple(self._warnings),
                outputs=kept_outputs,
                cut_short=end.cut_short,
                fatal=end.fatal,
                disk_was_full=disk_was_full and not self._at_fault,
                handled=end.handled,
                feasible=end.feasible,
            )
        )
        reason = f": {end.reason}" if end.reason else ""
        if failed or not self.experiment.claims or time.monotonic() - self.began > _QUICK_S:
            log.info("%s trial %d: %s%s", self.experiment.record.name, self.work.trial, end.outcome, reason)
        if os.path.lexists(self._folders.root):
            await self._context.contact.call(remove, self._folders.root)
        await self._context.spool.acknowledged()
        if self._lost_reports:  # its end may have been posted anew meanwhile
            await self._context.spool.acknowledged()

    async def _keep(self, folder: Path, name: str, spoken: str) -> Blob | None:
        try:
            if os.path.isdir(folder) and any(folder.iterdir()):
                return await self._upload(folder, name, content=name)
        except (HpodError, OSError) as error:
            self._warn(f"The files in {spoken} could not be stored: {error}")
        return None

    async def _keep_outputs(self, end: AttemptEnd) -> Blob | None:
        if (job := self._job) is None or end.outcome in FAILURES:
            return None
        # Handing the work to a thread takes longer than looking through a few files.
        is_small = self._revision.code.blob.size < _SMALL_CODE_BYTES
        if not job.resident and not (is_small and next(outputs.written(job.code, job.work), None) is None):
            with contextlib.suppress(OSError):
                for warning in await self._context.contact.call(outputs.gather, job, self._folders.outputs):
                    self._tell(warning)
        return await self._keep(self._folders.outputs, "outputs", "the working directory")

    async def _upload_checkpoint(self, folder: Path, name: str) -> Blob:
        return await self._upload(folder, name, "checkpoint")

    async def _upload(self, folder: Path, name: str, content: str) -> Blob:
        blob_id = key(self.id, f"{name}.{next(self._uploads)}")
        payload = Payload(self.experiment.id, self.work.trial, content)
        to = self._revision.settings.checkpoint.to
        return await self._uploading.wait(self._context.transfers.upload(payload, folder, blob_id, to))

    def _warn(self, text: str) -> None:
        if text not in self._warnings and len(self._warnings) < _MOST_WARNINGS:
            self._warnings.append(text)
            self._output.add(f"hpod: {text}\n".encode(errors="replace"))
            log.warning("%s trial %d: %s", self.experiment.record.name, self.work.trial, text)

    def _post_start(self) -> None:
        if self._sequence == 0:
            worker = f"{self.identity}/{self.placement.worker}"
            devices = self.placement.devices
            pid = self._processes.pids[0] if self._processes else None
            labels = tuple(map(str, devices))
            self._post(Started(time.time(), worker, socket.gethostname(), labels, pid, self._threads))

    def _post_end(self, ended: Ended) -> None:
        self._ended = ended
        if self._lost_reports:  # so its score is not that of a finished trial
            warnings = (*ended.warnings, "A cancelled trial's last reports had not been sent, and are lost.")
            ended = dataclasses.replace(ended, outcome=Outcome.CANCELLED, cut_short=True, warnings=warnings)
        self._post(ended)

    def _post(self, body: object) -> None:
        # An end is what makes the driver order the next trial, unless that is in hand already.
        urgent = self.work.solo if isinstance(body, Started) else not self.experiment.claims
        self._put(kind_of(body), codec.pack(body), urgent)

    def _put(self, kind: str, body: bytes, urgent: bool) -> None:
        if self._lost_reports and kind != "ended":  # it would belong to steps that the driver never hears of
            return
        place = (self.experiment.id, self.work.trial, self.work.ticket, self._sequence)
        self._context.spool.put(Letter(*place, self.identity, kind, body), urgent)
        self._sequence += 1
