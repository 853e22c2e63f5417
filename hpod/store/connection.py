"""The client of MongoDB, and the one place where a failed operation is tried again."""

from __future__ import annotations

import atexit
import contextlib
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import pymongo
from pymongo import errors
from pymongo.database import Database

from hpod.model.errors import BrokerAwayError, BrokerError, HpodError, InputError
from hpod.store.address import Address
from hpod.store.home import Locate
from hpod.store.pace import LEAST_BYTES, Pace, echo_s
from hpod.store.transfer import Transfer

T = TypeVar("T")
Document = dict[str, Any]
Db = Database[Document]

DATABASE = "hpod"
DUPLICATE_KEY = 11000
_REFUSED = {13, 18}  # Unauthorized, AuthenticationFailed
# Shutdowns, elections, killed cursors and write concerns that timed out: the server or its successor
# will answer again.
_PASSING = {6, 7, 43, 50, 64, 89, 91, 175, 189, 237, 262, 9001, 10107, 11600, 11601, 11602, 13435, 13436}
_LARGEST_BYTES = 16 << 20  # of a document, and of a reply
_OVERHEAD_BYTES = 200  # what a document takes beside its binary fields


def open_client(address: Address, timeout_s: float) -> pymongo.MongoClient[Document]:
    """`timeout_s` bounds each wait for the server, not a whole operation."""
    timeout_ms = int(timeout_s * 1000)
    options: dict[str, Any] = {
        "serverSelectionTimeoutMS": min(timeout_ms, 2000 if address.uri else 1000),
        "connectTimeoutMS": timeout_ms,
        "socketTimeoutMS": timeout_ms,
        "serverMonitoringMode": "poll",
        "appname": "hpod",
        # pymongo's own retry fails against a standalone that was restarted; Connection.call retries instead.
        "retryWrites": False,
        "retryReads": False,
        "journal": True,
    }
    if address.uri:
        try:
            return pymongo.MongoClient(address.uri, w="majority", readPreference="primary", **options)
        except (errors.ConfigurationError, ValueError) as error:
            raise _explain_uri(error, address) from None
    if address.user:
        options |= {"username": address.user, "password": address.password, "authSource": "admin"}
        options["authMechanism"] = "SCRAM-SHA-256"
    with contextlib.ExitStack() as stack:
        if address.authority:
            file = stack.enter_context(tempfile.NamedTemporaryFile("w", suffix=".pem"))
            file.write(address.authority)
            file.flush()
            options |= {"tls": True, "tlsCAFile": file.name}
        return pymongo.MongoClient(str(address), directConnection=True, **options)


def _explain_uri(error: Exception, address: Address) -> HpodError:
    """pymongo looks up a mongodb+srv name as it reads the URI, and calls every failure a bad setting."""
    from dns import exception, resolver

    lookup = error.__context__
    if isinstance(lookup, (resolver.NXDOMAIN, resolver.NoAnswer)):
        return InputError(
            f"DNS has no SRV record for {address}. Check that name, or list the servers in a mongodb:// URI."
        )
    if isinstance(lookup, (exception.Timeout, resolver.NoNameservers, resolver.NoResolverConfiguration)):
        ending = "timed out" if isinstance(lookup, exception.Timeout) else "failed"
        cause = f"the DNS lookup of its servers {ending}"
        away = BrokerAwayError(
            f"The MongoDB at {address} cannot be reached: {cause}. Check the network. Where DNS does not "
            "answer for SRV and TXT records, list the servers in a mongodb:// URI."
        )
        away.cause = f"{cause}; a mongodb:// URI that lists them needs none"
        return away
    # pymongo quotes the part that it could not read, which may be a piece of the password.
    why = "check its options, and percent-encode the password" if "@" in (address.uri or "") else error
    return InputError(f"The MongoDB URI for {address} is not valid: {why}")


def exit_promptly() -> None:
    """For a process that is hpod's own. At exit pymongo would wait half a second for its sleeping threads."""
    waiting = getattr(sys.modules.get("pymongo.synchronous.monitor"), "_shutdown_resources", None)
    if waiting:
        atexit.unregister(waiting)


class Connection:
    """Safe to share between threads, but not across a fork."""

    def __init__(self, locate: Locate, patience_s: float = 5, timeout_s: float = 10) -> None:
        self.patience_s = patience_s
        self.last_failure = -float("inf")  # on the monotonic clock
        self.up = Pace()
        self.down = Pace()
        self._longer_s: dict[str, float] = {}  # timeouts for the kinds of operation that a slow link cut off
        self._locate = locate
        self._timeout_s = timeout_s
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._address: Address | None = None
        self._db: Db | None = None

    def read(self, operation: Callable[[Db], T], *, retry: bool = True) -> T:
        return self._call(operation, retry)

    def write(self, operation: Callable[[Db], T], *, retry: bool = True) -> T:
        """`operation` must be safe to repeat: a try that seemed to fail may have landed, or land later."""
        return self._call(operation, retry)

    def insert(
        self, collection: str, documents: Sequence[Document], transfer: Transfer | None = None
    ) -> None:
        """Insert, in order, those whose `_id` is not there yet."""
        transfer = transfer or Transfer()
        done = 0

        def insert_some(db: Db) -> int:
            count, size = _leading(documents[done:], self.up.size)
            with self.up.moving(size):
                _insert_missing(db, collection, documents[done : done + count])
            transfer.moved += size
            return count

        while done < len(documents):
            done += transfer.step(lambda: self.write(insert_some))

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            if self._db is not None:
                # pymongo raises if another thread drops a cursor, such as the bell's, while it closes.
                with contextlib.suppress(errors.InvalidOperation):
                    self._db.client.close()

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    def _call(self, operation: Callable[[Db], T], retry: bool) -> T:
        deadline = time.monotonic() + self.patience_s
        pause_s = 0.02
        failed = False
        while True:
            try:
                with self._translated():
                    return self._try(operation, self._database(relocate=failed or not retry), retry)
            except BrokerAwayError:
                self.last_failure = time.monotonic()
                failed = True
                if not retry or self.last_failure >= deadline or self._closed.wait(pause_s):
                    raise
                pause_s = min(pause_s * 2, 0.5)

    def _try(self, operation: Callable[[Db], T], db: Db, retry: bool) -> T:
        """What a slow link cut off, and cannot be made smaller, is given the time that the link needs."""
        kind = getattr(operation, "__qualname__", "")
        if longer_s := self._longer_s.pop(kind, None):
            return self._try_longer(operation, db, kind, longer_s)
        try:
            return operation(db)
        except errors.NetworkTimeout:
            if (longer_s := self._time_for_largest(db)) <= self._timeout_s:
                raise
            if not retry:
                self._longer_s[kind] = longer_s
                raise
        return self._try_longer(operation, db, kind, longer_s)

    def _try_longer(self, operation: Callable[[Db], T], db: Db, kind: str, longer_s: float) -> T:
        db.command("ping")  # the longer time is for a slow link, and not for a broker that has gone since
        began = time.monotonic()
        with pymongo.timeout(self._timeout_s + longer_s):
            result = operation(db)
        if time.monotonic() - began > self._timeout_s / 2:
            self._longer_s[kind] = longer_s
        return result

    def _time_for_largest(self, db: Db) -> float:
        """0 if the broker does not answer at all."""
        try:
            with pymongo.timeout(self._timeout_s / 2):
                db.command("ping")  # so that making a connection is not timed
            return echo_s(db, 2 * LEAST_BYTES) * _LARGEST_BYTES / LEAST_BYTES
        except errors.PyMongoError:
            return 0

    def _database(self, relocate: bool) -> Db:
        with self._lock:
            if self.closed:
                raise BrokerAwayError("The connection to the broker is closed.")
            if self._db is None or (relocate and time.monotonic() - self.last_failure < 60):
                address = self._locate()
                if address != self._address or self._db is None:
                    if self._db is not None:
                        self._db.client.close()
                    self._db = open_client(address, self._timeout_s).get_default_database(DATABASE)
                    self._address = address
            return self._db

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except errors.PyMongoError as error:
            raise _explain(error, self._address) from None


def _explain(error: errors.PyMongoError, address: Address | None) -> HpodError:
    text = str(error).split(" (configured timeouts")[0].split(", full error")[0].split(", Timeout:")[0]
    if "CERTIFICATE_VERIFY_FAILED" in text or "certificate verify failed" in text:
        return BrokerError(
            f"The server at {address} is not the broker that this invite is for: its certificate does not "
            "match. Ask for a new invite."
        )
    if isinstance(error, errors.OperationFailure):
        if error.code in _REFUSED:
            what = "these credentials" if error.code == 18 else "this: the credentials lack the right"
            return BrokerError(
                f"The broker at {address} refused {what}. An invite may have been revoked, or be for "
                "another role; `hpod broker invite` makes a new one."
            )
        if not is_passing(error):
            return HpodError(f"MongoDB at {address} refused an operation: {text[:500]}")
    hung_up = "connection closed" in text or "Connection reset" in text
    plain = address is not None and not address.authority and not address.uri
    cause = text[:200]
    away = BrokerAwayError(
        f"The broker at {address} does not answer ({cause}). Is it running? Check with "
        "`hpod broker status` on its machine."
        + (" If it uses TLS now, ask for a new invite." if hung_up and plain else "")
    )
    away.cause = cause
    return away


def is_passing(error: errors.OperationFailure) -> bool:
    if isinstance(error, errors.BulkWriteError):
        codes = {each["code"] for each in error.details["writeErrors"]}
        return codes <= _PASSING | {DUPLICATE_KEY}
    return error.code in _PASSING


def _leading(documents: Sequence[Document], most_bytes: int) -> tuple[int, int]:
    """How many of the first documents fit, which is at least one, and their size."""
    total = 0
    for count, document in enumerate(documents):
        size = _OVERHEAD_BYTES + sum(len(each) for each in document.values() if type(each) is bytes)
        if count and total + size > most_bytes:
            return count, total
        total += size
    return len(documents), total


def _insert_missing(db: Db, collection: str, documents: Sequence[Document]) -> None:
    for ordered in (True, False):
        try:
            db[collection].insert_many(documents, ordered=ordered)
            return
        except errors.BulkWriteError as error:
            if not only_duplicates(error):
                raise


def only_duplicates(error: errors.BulkWriteError) -> bool:
    duplicates = all(each["code"] == DUPLICATE_KEY for each in error.details["writeErrors"])
    return duplicates and not error.details.get("writeConcernErrors")
