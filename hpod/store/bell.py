"""The doorbell. A ring is only a hint that saves waiting for the next poll."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterable

from pymongo import CursorType, WriteConcern

from hpod.model.errors import HpodError
from hpod.store.connection import Connection, Db
from hpod.store.schema import BELL

#: Rung when an experiment is submitted, asked something or changes state.
EXPERIMENTS = "experiments"
_AWAIT_MS = 2000


def pool_topic(pool: str) -> str:
    """Rung when there is new work for the pool. Drivers and supervisors listen on their own ids too."""
    return f"pool:{pool}"


def news_topic(experiment: str) -> str:
    """Rung when the experiment changes state."""
    return f"news:{experiment}"


class Bell:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def ring(self, topics: Iterable[str], about: str = "") -> None:
        ring = {"to": list(topics), "about": about}
        if ring["to"]:
            with contextlib.suppress(HpodError):
                unacknowledged = WriteConcern(w=0)
                self._connection.read(
                    lambda db: db.get_collection(BELL, write_concern=unacknowledged).insert_one(ring),
                    retry=False,
                )

    def listen(self, topics: Iterable[str], heard: Callable[[str], None]) -> threading.Event:
        """Call `heard(about)` from a thread at each ring, until the returned event is set.

        `about` is empty when rings may have been missed.
        """
        stop = threading.Event()
        wanted = list(topics)

        def tail(db: Db) -> None:
            newest = db[BELL].find_one(sort=[("$natural", -1)])
            marker = newest["_id"] if newest else None
            # The newest ring is matched too, so that the cursor has a place to wait at. The rings before
            # it are old, and all count as one.
            query = {"$or": [{"to": {"$in": wanted}}, {"_id": marker}]}
            cursor = db[BELL].find(query, cursor_type=CursorType.TAILABLE_AWAIT).max_await_time_ms(_AWAIT_MS)
            caught_up = False
            with cursor:
                while cursor.alive and not stop.is_set():
                    for ring in cursor:
                        if caught_up:
                            heard(str(ring.get("about", "")))
                        elif ring["_id"] == marker:
                            caught_up = True
                            heard("")
                    caught_up = True

        def run() -> None:
            while not stop.is_set() and not self._connection.closed:
                with contextlib.suppress(HpodError):
                    self._connection.read(tail, retry=False)
                time.sleep(0.2)

        threading.Thread(target=run, name="bell", daemon=True).start()
        return stop
