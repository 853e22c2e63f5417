"""One connection to a broker, with all that can be done over it."""

from __future__ import annotations

from hpod.store import schema
from hpod.store.bell import Bell
from hpod.store.blobs import Bucket
from hpod.store.connection import Connection
from hpod.store.experiments import Experiments
from hpod.store.home import Locate
from hpod.store.journal import Journal
from hpod.store.leases import Leases
from hpod.store.logs import Logs
from hpod.store.questions import Questions
from hpod.store.queues import Queues
from hpod.store.revisions import Revisions
from hpod.store.work import WorkQueue


class Store:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.bell = Bell(connection)
        self.queues = Queues(connection, self.bell)
        self.work = WorkQueue(connection, self.bell)
        self.questions = Questions(connection, self.bell)
        self.journal = Journal(connection)
        self.leases = Leases(connection)
        self.revisions = Revisions(connection)
        self.logs = Logs(connection)
        # Rights are per collection: workers may write blobs (checkpoints, kept files) but only read code.
        self.code = Bucket(connection, "code")
        self.blobs = Bucket(connection, "blobs")
        self.experiments = Experiments(connection, self.bell, self.blobs)

    @classmethod
    def at(cls, locate: Locate, patience_s: float = 5, timeout_s: float = 10) -> Store:
        """Nothing is sent yet. An operation is retried for `patience_s` before it raises BrokerAwayError."""
        return cls(Connection(locate, patience_s, timeout_s))

    def settings(self) -> schema.BrokerSettings:
        return schema.read_settings(self.connection)

    def close(self) -> None:
        self.connection.close()

    def __enter__(self) -> Store:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
