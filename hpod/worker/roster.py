"""The experiments that a supervisor serves, and its joins and leaves."""

from __future__ import annotations

import asyncio
import collections
import itertools
import logging
import os
import socket
from collections.abc import Callable, Iterator
from pathlib import Path

from hpod.devices.placement import Placement, place, process_count, why_never
from hpod.environments.preparation import Order
from hpod.model.errors import BrokerError, HpodError
from hpod.model.experiment import Experiment
from hpod.model.messages import Joined, Left
from hpod.model.states import ExperimentState
from hpod.store.blobs import why_unusable
from hpod.store.revisions import TooNewError, upgrade_advice
from hpod.worker import jobs
from hpod.worker.claims import Claims
from hpod.worker.context import Context
from hpod.worker.eligibility import Eligibility
from hpod.worker.local_experiment import LocalExperiment
from hpod.worker.local_revision import LocalRevision
from hpod.worker.options import WorkerOptions
from hpod.worker.scratch import remove
from hpod.worker.workload import Workload

log = logging.getLogger(__name__)


class Roster:
    def __init__(self, context: Context, options: WorkerOptions, built: Callable[[], None]) -> None:
        """`built` is called when the build of an environment has ended, unless it has failed once more."""
        #: Why it cannot serve a running experiment at all, by id.
        self.too_new: dict[str, str] = {}
        #: The tokens of claims whose reply never came. Such a claim may land at any later time.
        self.doubtful: collections.deque[str] = collections.deque(maxlen=200)
        self._context = context
        self._options = options
        self._built = built
        self._experiments: dict[str, LocalExperiment] = {}
        self._refused: dict[tuple[str, int], str] = {}  # by experiment and revision
        self._joins = itertools.count(1)
        self._environ = dict(os.environ)

    def __iter__(self) -> Iterator[LocalExperiment]:
        return iter(list(self._experiments.values()))

    def get(self, experiment: str) -> LocalExperiment | None:
        return self._experiments.get(experiment)

    async def refresh(self, identity: str) -> None:
        contact = self._context.contact
        found = await contact.call(contact.store.experiments.needing_driver)
        running = {each.id: each for each in found if self._concerns_us(each)}
        for experiment in self:
            experiment.eligibility.wanted = experiment.id in running
        too_new = {}
        for record in running.values():
            try:
                await self._update(record, identity)
            except TooNewError as error:
                too_new[record.id] = str(error)
                if known := self.get(record.id):
                    known.eligibility.unfit = str(error)
            except BrokerError:
                raise
            except HpodError as error:  # the others must still be served
                contact.note(error)
        self.too_new = too_new

    async def revision(self, experiment: LocalExperiment, number: int) -> LocalRevision:
        """Raises TooNewError."""
        if number not in experiment.revisions:
            experiment.revisions[number] = await self._load(experiment.record, number)
        return experiment.revisions[number]

    async def join(self, experiment: LocalExperiment, identity: str) -> None:
        """Before the first claim, and again when an update has changed the number of workers."""
        groups = self._context.layout.groups(experiment.revision.settings.resources)
        if experiment.joined is None or len(groups) != len(experiment.joined.workers):
            workers = tuple(f"{identity}/{index}" for index in range(len(groups)))
            joined = Joined(next(self._joins), socket.gethostname(), workers)
            contact = self._context.contact
            await contact.insist(contact.store.queues.post_join, experiment.id, identity, joined)
            experiment.joined = joined

    async def leave_unwanted(self, identity: str) -> None:
        contact = self._context.contact
        for experiment in self:
            is_busy = experiment.workload.open_attempts or experiment.claims or experiment.claims.is_asking
            if is_busy or experiment.eligibility.takes_trials:
                continue
            if experiment.joined:
                left = Left(experiment.joined.number)
                await contact.insist(contact.store.queues.post_leave, experiment.id, identity, left)
                experiment.joined = None
            if not experiment.eligibility.wanted:
                del self._experiments[experiment.id]
                for revision in experiment.revisions.values():
                    revision.build.abandon()
                for folder in filter(None, (each.folder for each in experiment.revisions.values())):
                    if not folder.cancel() and not folder.exception():
                        await contact.call(remove, folder.result())

    def reconsider(self, experiment: LocalExperiment, identity: str) -> None:
        """Decide whether its trials are taken, and start to build its environment if only that is missing."""
        eligibility = experiment.eligibility
        revision = experiment.revision
        unfit = self._why_unfit(experiment, identity)
        if not unfit:
            self.build(experiment, revision)
            unfit = revision.build.failure
        if unfit and unfit != eligibility.unfit and not self._options.is_watched:
            log.warning("This worker takes no trial of %s: %s", experiment.record.name, _sentence(unfit))
        eligibility.unfit = unfit
        was_building = eligibility.building
        eligibility.building = not unfit and not revision.is_ready
        if eligibility.building and not was_building:
            log.info("Preparing the environment of %s.", experiment.record.name)

    def build(self, experiment: LocalExperiment, revision: LocalRevision) -> None:
        async def order() -> Order:
            code = await asyncio.shield(jobs.unpack_code(self._context, experiment.id, revision))
            return await self._context.contact.call(revision.environment_order, code)

        if revision.settings.has_environment:
            revision.build.advance(order, self._built)

    def _why_unfit(self, experiment: LocalExperiment, identity: str) -> str | None:
        if identity in experiment.record.benched:
            return "it is benched, because trials that fail on it work elsewhere"
        if fault := experiment.eligibility.lasting_fault():
            return fault.reason
        if unusable := why_unusable(experiment.revision.settings.checkpoint.to):
            return unusable
        never = why_never(self._context.layout, experiment.revision.settings.resources)
        return f"a trial {never}" if never else experiment.revision.why_unfit()

    def _concerns_us(self, record: Experiment) -> bool:
        only = self._options.experiment
        ours = record.pool == self._options.pool and only in (None, record.name)
        return ours and record.state is ExperimentState.RUNNING

    async def _load(self, record: Experiment, number: int) -> LocalRevision:
        contact = self._context.contact
        if (record.id, number) not in self._refused:
            try:
                revision = await contact.call(contact.store.revisions.to_run, record.id, number)
                return LocalRevision(revision, self._environ)
            except TooNewError as error:
                why = upgrade_advice(str(error))
            except ModuleNotFoundError as error:  # --ssh does not send scipy, which some priors need
                why = f"the Python that it runs in lacks {error.name}. Install that, and start it again"
            self._refused[record.id, number] = why
            log.warning("This worker takes no trial of %s: %s.", record.name, why)
        raise TooNewError(self._refused[record.id, number])

    async def _update(self, record: Experiment, identity: str) -> None:
        experiment = self.get(record.id) or await self._add(record)
        experiment.record = record
        await self.revision(experiment, record.revision)
        self.reconsider(experiment, identity)
        if experiment.eligibility.takes_trials and experiment.revision.folder is None:
            self._warm(experiment)

    async def _add(self, record: Experiment) -> LocalExperiment:
        revisions = {record.revision: await self._load(record, record.revision)}
        claims = Claims(self._context, record.id, self.doubtful)
        # A newcomer starts level with the others, instead of being owed all that they have had.
        workload = Workload(used=min((each.workload.used for each in self), default=0.0))
        self._experiments[record.id] = LocalExperiment(record, revisions, claims, workload, Eligibility())
        log.info("Serving %s.", record.name)
        return self._experiments[record.id]

    def _warm(self, experiment: LocalExperiment) -> None:
        context = self._context
        revision = experiment.revision
        # A failure is met again, and reported, by the first attempt.
        jobs.unpack_code(context, experiment.id, revision).add_done_callback(_ignore_failure)
        if isinstance(found := place(context.layout, (), revision.request(None)), Placement):
            ranks = process_count(found, revision.settings.resources)
            context.launcher.warm(revision.recipe(max(1, found.threads // ranks)))


def _sentence(reason: str) -> str:
    """A tool's output may follow a reason, and gets no full stop."""
    return reason if "\n" in reason else f"{reason}."


def _ignore_failure(future: asyncio.Future[Path]) -> None:
    if not future.cancelled():
        future.exception()
