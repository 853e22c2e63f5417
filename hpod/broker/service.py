"""The service, which keeps MongoDB and the drivers running.

It starts mongod and a spare driver before it imports pymongo, so that all three load side by side.
"""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import os
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from hpod.broker import folder, lifetime, mongod, process, records
from hpod.broker.children import Children
from hpod.broker.records import Options, ServiceRecord, Settings
from hpod.model.errors import BrokerAwayError, HpodError
from hpod.store.address import Address
from hpod.store.home import Home

if TYPE_CHECKING:
    from concurrent.futures import Future

    from hpod.broker.hosting import Hosting
    from hpod.store.store import Store

log = logging.getLogger(__name__)

_TICK_S = 0.5
_CHORES_EVERY_S = 1.0
_INDEX_EVERY_S = 1.5
_RECLAIM_EVERY_S = 0.25
_CERTIFICATE_EVERY_S = 3600.0
_FIRST_DELAY_S = 0.2
_LONGEST_DELAY_S = 10.0
_REWRITE_S = 3600.0  # a migration may rewrite everything, and so may giving space back


class _DisplacedError(HpodError):
    """The home folder no longer names this service."""


class Service:
    def __init__(self, home: Home, options: Options) -> None:
        """The service's record must name this process already."""
        self._home = home
        self._options = options
        self._me = process.Process.of(os.getpid())
        self._idle_s = float(os.environ.get("_HPOD_IDLE_SECONDS", 120))
        self._children = Children(home, home.path / records.DRIVERS_LOG)
        self._mongod: mongod.Mongod | None = None
        self._store: Store | None = None
        self._hosting: tuple[Hosting, Future[None]] | None = None
        self._serving = False
        self._visits = 0
        self._needed = time.monotonic()

    def run(self) -> None:
        """Until a signal or idleness. Raises, and records for whoever waits, why it could not start."""
        failure: BaseException | None = None
        try:
            with lifetime.until_signalled():
                with folder.explained(self._home):
                    store = self._start()
                self._serve(store)
        except Exception as error:
            failure = error
            raise
        finally:
            self._shut_down(failure)

    def _start(self) -> Store:
        settings = records.settings(self._home).changed_by(self._options)
        if settings.mongo_uri is None:
            self._mongod = mongod.Mongod(self._home, settings, self._options.port is not None, self._say)
            self._mongod.launch()
        if self._options.drivers:
            self._children.spare()

        from hpod.store.store import Store

        address = self._open_managed(self._mongod) if self._mongod else self._open_external(settings)
        if self._mongod:
            self._warn_of_file_system()
        self._store = Store.at(self._home.address, patience_s=0)
        with self._record() as record:
            if record.state == records.STARTING:
                record.state = records.SERVING
        self._serving = True
        log.info("The broker serves at %s.", address)
        return self._store

    def _open_managed(self, server: mongod.Mongod) -> Address:
        from hpod.store import admin, schema
        from hpod.store.store import Store

        while True:
            server.wait_until_open()
            try:
                with Store.at(lambda: server.address, patience_s=0, timeout_s=_REWRITE_S) as store:
                    connection = store.connection
                    first_start = server.settings.mongod_version is None
                    admin.ensure_owner(connection, server.address, self._home, first_start)
                    schema.prepare(connection, None if self._serving else self._options.lease_s)
                    # A new version of hpod may have new collections.
                    admin.define_roles(connection, {each.role for each in admin.invites(connection)})
                    version = admin.server_version(connection)
            except BrokerAwayError as error:
                log.warning("%s", error)
                time.sleep(_FIRST_DELAY_S)
            else:
                server.settings = dataclasses.replace(server.settings, mongod_version=version)
                self._publish(server)
                return server.address

    def _open_external(self, settings: Settings) -> Address:
        from hpod.store import admin, schema
        from hpod.store.store import Store

        address = Address(uri=settings.mongo_uri)
        with Store.at(lambda: address, patience_s=2) as store:
            admin.probe(store.connection, address)
            if admin.is_anonymous(store.connection):
                self._warn(
                    f"The MongoDB at {address} asks for no credentials, so whoever can reach it can run code "
                    "on your workers. Turn on its access control."
                )
        with Store.at(lambda: address, timeout_s=_REWRITE_S) as store:
            schema.prepare(store.connection, self._options.lease_s)
        mongod.end(self._home)
        records.write(self._home, records.SETTINGS, settings)
        self._home.record(address)
        return address

    def _publish(self, server: mongod.Mongod) -> None:
        """Clients learn of the address only now, so none is refused by a server that is not ready."""
        earlier = records.settings(self._home).port
        if earlier and earlier != server.settings.port and self._options.port is None:
            self._warn(
                f"Port {earlier} is taken, so the broker has moved to {server.settings.port}. Earlier "
                f"invites work again after a start with --port {earlier}."
            )
        records.write(self._home, records.SETTINGS, server.settings)
        self._home.record(server.address, server.listening.advertised)

    def _warn_of_file_system(self) -> None:
        if kind := folder.network_file_system(self._home.path):
            self._warn(
                f"{self._home.path} is on a network file system ({kind}), where MongoDB is slower and its "
                "lock may not keep other machines out. If you can, set HPOD_HOME to a local disk."
            )

    def _serve(self, store: Store) -> None:
        from hpod.broker import sweeping
        from hpod.broker.hosting import Hosting
        from hpod.broker.indexing import Indexer
        from hpod.broker.reclaiming import Reclaimer
        from hpod.store.connection import Connection

        if self._options.drivers:
            hosting = Hosting(store, self._children, None, self._home)
            self._hosting = hosting, lifetime.in_thread(lambda: hosting.run(give_up_if_refused=False))
        sweeping.keep_sweeping(store)
        lifetime.repeat("indexing", Indexer(store).run_once, _INDEX_EVERY_S)
        if self._mongod:  # a MongoDB of the user's is theirs to look after
            patient = Connection(self._home.address, patience_s=0, timeout_s=_REWRITE_S)
            reclaimer = Reclaimer(patient, self._home.path / "data")
            lifetime.repeat("reclaiming space", reclaimer.run_once, _RECLAIM_EVERY_S)
        self._needed = chores = certificate = time.monotonic()
        while True:
            time.sleep(_TICK_S)
            if self._hosting and self._hosting[1].done():
                return self._hosting[1].result()
            if self._mongod and not self._mongod.is_alive():
                self._revive(self._mongod)
            if time.monotonic() - chores >= _CHORES_EVERY_S:
                chores = time.monotonic()
                self._tend_folder()
                if self._retires(store):
                    return log.info("Nobody has needed the broker for %.0f s.", self._idle_s)
            if self._mongod and time.monotonic() - certificate >= _CERTIFICATE_EVERY_S:
                certificate = time.monotonic()
                self._renew_certificate(self._mongod, store)

    def _revive(self, server: mongod.Mongod) -> None:
        log.warning("%s Starting it again.", server.failure())
        delay_s = _FIRST_DELAY_S
        while True:
            self._tend_folder()
            try:
                with folder.explained(self._home):
                    server.launch()
                    self._open_managed(server)
            except HpodError as error:
                log.warning("%s", error)
                with contextlib.suppress(HpodError), self._record() as record:
                    record.error = str(error)
                time.sleep(delay_s := min(delay_s * 2, _LONGEST_DELAY_S))
            else:
                with contextlib.suppress(HpodError), self._record() as record:
                    record.error = ""
                self._needed = time.monotonic()
                return log.info("mongod is back.")

    def _renew_certificate(self, server: mongod.Mongod, store: Store) -> None:
        from hpod.store import admin

        try:
            server.renew_certificate(lambda: admin.reload_certificate(store.connection))
        except (HpodError, OSError) as error:
            log.warning("The certificate could not be renewed: %s", error)

    def _tend_folder(self) -> None:
        self._own_record()
        with contextlib.suppress(OSError):
            os.utime(self._home.path / records.SERVICE)  # tells other hosts that the folder is in use
        for name in (records.SERVICE_LOG, records.MONGOD_LOG):
            folder.trim_log(self._home.path / name)

    def _retires(self, store: Store) -> bool:
        record = self._own_record()
        if not record.on_demand:
            return False
        if record.visits != self._visits or _is_needed(store):
            self._visits = record.visits
            self._needed = time.monotonic()
        if time.monotonic() - self._needed < self._idle_s:
            return False
        # Decided under the lock: a command either puts this off, or sees it and starts another service.
        with self._record() as record:
            if record.on_demand and record.visits == self._visits:
                record.state = records.STOPPING
        return record.state == records.STOPPING

    def _shut_down(self, failure: BaseException | None) -> None:
        displaced = isinstance(failure, _DisplacedError)
        with contextlib.suppress(HpodError), self._record() as record:
            record.state = records.STOPPING
        if self._hosting:
            self._hosting[0].stop()
            self._hosting[1].exception()
        self._children.dismiss_spare()
        # A start that failed leaves an earlier service's drivers for the next one to adopt.
        if not displaced and (self._serving or failure is None):
            process.end([each.process for each in records.drivers(self._home)], grace_s=10)
        if self._store:
            self._store.close()
        if self._mongod:
            self._mongod.stop()
            if not displaced:
                with contextlib.suppress(HpodError):
                    mongod.end(self._home)
        with contextlib.suppress(HpodError), self._record() as record:
            record.state = records.ENDED
            record.error = str(failure) if isinstance(failure, HpodError) else ""
            record.error_kind = type(failure).__name__ if failure else ""
        log.info("The broker has stopped.")

    def _say(self, progress: str) -> None:
        log.info("%s", progress)
        with self._record() as record:
            record.progress.append(progress)

    def _warn(self, warning: str) -> None:
        log.warning("%s", warning)
        with self._record() as record:
            record.warnings = [*record.warnings[-9:], warning]

    def _own_record(self) -> ServiceRecord:
        record = records.service(self._home)
        if record is None or record.process != self._me:
            raise _DisplacedError(f"{self._home.path} was deleted, or taken over by another broker.")
        return record

    @contextlib.contextmanager
    def _record(self) -> Iterator[ServiceRecord]:
        self._own_record()  # taking the lock would create a deleted folder again
        with records.exclusively(self._home):
            record = self._own_record()
            yield record
            records.write(self._home, records.SERVICE, record)


def _is_needed(store: Store) -> bool:
    try:
        return bool(
            store.leases.has_client()
            or store.leases.supervisors()
            or store.leases.launchers()
            or store.experiments.needing_driver()
        )
    except HpodError:
        return True
