"""The experiments that a supervisor serves, and its joins and leaves."""

from __future__ import annotations

import asyncio
import itertools
import logging
import os
import socket
from collections.abc import Iterator
from pathlib import Path

from hpod.devices.placement import Placement, place, process_count, why_never
from hpod.model.codec import MalformedError
from hpod.model.errors import BrokerError, HpodError
from hpod.model.experiment import Experiment
from hpod.model.messages import Joined, Left
from hpod.model.states import ExperimentState
from hpod.worker import jobs
from hpod.worker.attempt import Site
from hpod.worker.options import WorkerOptions
from hpod.worker.scratch import remove
from hpod.worker.served import LocalRevision, Served

log = logging.getLogger(__name__)


class Roster:
    def __init__(self, site: Site, options: WorkerOptions) -> None:
        self._site = site
        self._options = options
        self._served: dict[str, Served] = {}
        self._unreadable: set[str] = set()
        self._joins = itertools.count(1)
        self._environ = dict(os.environ)

    def __iter__(self) -> Iterator[Served]:
        return iter(list(self._served.values()))

    def get(self, experiment: str) -> Served | None:
        return self._served.get(experiment)

    async def refresh(self, identity: str) -> None:
        contact = self._site.contact
        found = await contact.call(contact.store.experiments.needing_driver)
        running = {each.id: each for each in found if self._concerns_us(each)}
        for served in self:
            served.wanted = served.id in running
        for record in running.values():
            try:
                await self._update(record, identity)
            except BrokerError:
                raise
            except (HpodError, MalformedError) as error:  # the others must still be served
                if record.id not in self._unreadable:
                    self._unreadable.add(record.id)
                    log.warning("%s cannot be served; does it need a newer hpod? %s", record.name, error)

    async def version(self, served: Served, number: int) -> LocalRevision:
        if number not in served.versions:
            served.versions[number] = await self._load(served.id, number)
        return served.versions[number]

    async def join(self, served: Served, identity: str) -> None:
        """Before the first claim, and again when an update has changed the number of workers."""
        groups = self._site.layout.groups(served.version.settings.resources)
        workers = tuple(f"{identity}/{index}" for index in range(len(groups)))
        if served.join is None or workers != served.workers:
            joined = Joined(next(self._joins), socket.gethostname(), workers)
            contact = self._site.contact
            await contact.insist(contact.store.queues.post_join, served.id, identity, joined)
            served.join, served.workers = joined.number, workers

    async def leave_unwanted(self, identity: str) -> None:
        contact = self._site.contact
        for served in self:
            if served.attempts or served.claims or served.claiming or (served.wanted and not served.unfit):
                continue
            if served.join is not None:
                await contact.insist(contact.store.queues.post_leave, served.id, identity, Left(served.join))
                served.join = None
            if not served.wanted:
                del self._served[served.id]
                for folder in filter(None, (each.folder for each in served.versions.values())):
                    if not folder.cancel() and not folder.exception():
                        await contact.call(remove, folder.result())

    def _concerns_us(self, record: Experiment) -> bool:
        only = self._options.experiment
        ours = record.pool == self._options.pool and only in (None, record.name)
        return ours and record.state is ExperimentState.RUNNING

    async def _load(self, experiment: str, number: int) -> LocalRevision:
        contact = self._site.contact
        return LocalRevision(
            await contact.call(contact.store.experiments.revision, experiment, number), self._environ
        )

    async def _update(self, record: Experiment, identity: str) -> None:
        if (served := self._served.get(record.id)) is None:
            version = await self._load(record.id, record.revision)
            # A newcomer starts level with the others, instead of being owed all that they have had.
            used = min((each.used for each in self), default=0.0)
            served = self._served[record.id] = Served(record, version, {version.number: version}, used=used)
            log.info("Serving %s.", record.name)
        served.record = record
        served.version = await self.version(served, max(record.revision, served.version.number))
        unfit = self.why_unfit(served, identity)
        if unfit and unfit != served.unfit:
            log.warning("This worker takes no trial of %s: %s.", record.name, unfit)
        served.unfit = unfit
        if not unfit and served.version.folder is None:
            self._warm(served.version)

    def why_unfit(self, served: Served, identity: str) -> str | None:
        if identity in served.record.benched:
            return "it is benched, because trials that fail on it work elsewhere"
        never = why_never(self._site.layout, served.version.settings.resources)
        return f"a trial {never}" if never else served.version.why_unfit()

    def _warm(self, version: LocalRevision) -> None:
        site = self._site
        # A failure is met again, and reported, by the first attempt.
        jobs.unpack_code(site.contact, site.scratch, version).add_done_callback(_ignore_failure)
        if isinstance(found := place(site.layout, (), version.request(None)), Placement):
            ranks = process_count(found, version.settings.resources)
            site.launcher.warm(version.recipe(max(1, found.threads // ranks)))


def _ignore_failure(future: asyncio.Future[Path]) -> None:
    if not future.cancelled():
        future.exception()
