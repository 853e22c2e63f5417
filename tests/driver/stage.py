"""A real driver and a real mongod, stepped by hand, with the supervisors' part scripted."""

import dataclasses
import secrets
import time

from pymongo import errors

from hpod.driver.driver import Driver
from hpod.model import codec
from hpod.model.experiment import Code, Experiment, Revision
from hpod.model.fleet import SupervisorStatus
from hpod.model.messages import Blob, Checkpoint, Ended, Joined, Left, Reported, Request, Saved, Started
from hpod.model.states import Outcome
from hpod.spec.loading import load_mapping
from hpod.store.connection import Connection
from hpod.store.keys import key
from hpod.store.queues import Letter, kind_of
from hpod.store.store import Store
from hpod.store.work import work_id
from tests.harness import wait_for

KEYS = {
    "minimize": "loss",
    "space": {"x": "uniform(0, 1)"},
    "searcher": "random",
    "scheduler": "none",
    "trials": 1,
    "seed": 1,
}


class Crash(BaseException):
    pass


class Faulty(Connection):
    """Its write number `at` meets a fault: a crash `before` or `after` it, or a reply that is `lost`."""

    at = fault = None
    writes = 0
    struck = False

    def crash(self):
        raise Crash

    def write(self, operation, *, retry=True):
        self.writes += 1
        if self.writes != self.at:
            return super().write(operation, retry=retry)
        self.struck = True
        if self.fault == "lost":
            tries = []

            def unanswered(db):
                tries.append(operation(db))
                if len(tries) == 1:
                    raise errors.AutoReconnect("the reply was lost")
                return tries[-1]

            return super().write(unanswered, retry=retry)
        if self.fault == "after":
            super().write(operation, retry=retry)
        return self.crash()


class Stage:
    def __init__(self, store, name=None, **keys):
        self.store = store
        self.id = secrets.token_hex(8)
        self.name = name or self.id
        self.settings = load_mapping(KEYS | keys, needs_code=False)
        self.drivers = []
        self.store.experiments.add_revision(self.id, self._revision(0, self.settings))
        assert self.store.experiments.create(
            Experiment(self.id, self.name, self.name, "/", time.time(), "default")
        )

    def _revision(self, number, settings):
        return Revision(number, settings.to_dict(), 7, Code(Blob("none", 0, ""), "digest", "/"))

    def driver(self, connection=None, take_over=True):
        self.drivers.append(
            Driver(Store(connection) if connection else self.store, self.id, secrets.token_hex(4))
        )
        if take_over:
            self.drivers[-1].take_over()
        return self.drivers[-1]

    def settle(self, driver=None):
        """Rounds, until the driver has nothing to do and its searcher owes it nothing."""
        driver = driver or self.drivers[-1]
        driver.look_for_the_dead()
        while driver.run_once() or driver.engine.wanted():
            time.sleep(0.001)

    def ask(self, action, **details):
        self.store.queues.post_request(self.id, Request(action, **details))

    def update(self, **changes):
        self.store.experiments.add_revision(
            self.id, self._revision(1, dataclasses.replace(self.settings, **changes))
        )
        self.ask("update", revision=1)

    def trials(self):
        return list(self.store.journal.trials(self.id))

    def standing(self):
        return self.store.journal.standing(self.id)[1]

    def close(self):
        for each in self.drivers:
            each.close()
        self.store.experiments.delete(self.id)


class Actor:
    """What a supervisor writes."""

    def __init__(self, stage, lease_s=3600, join=True):
        self.stage, self.store, self.id = stage, stage.store, secrets.token_hex(4)
        self.joins = 0
        self.store.leases.register_supervisor(self.id, SupervisorStatus("host", 1, "default"), lease_s)
        if join:
            self.join()

    def join(self):
        self.joins += 1
        self.store.queues.post_join(self.stage.id, self.id, Joined(self.joins, "host", (f"{self.id}/0",)))

    def leave(self):
        self.store.queues.post_leave(self.stage.id, self.id, Left(self.joins))

    def renew(self, lease_s=3600):
        return self.store.leases.renew_supervisor(self.id, SupervisorStatus("host", 1, "default"), lease_s)

    def die(self):
        self.store.leases.retire_supervisor(self.id)

    def claim(self):
        claimed = self.store.work.claim(self.stage.id, self.id, secrets.token_hex(4))
        return Ticket(self, claimed[0]) if claimed else None

    def start(self):
        self.stage.settle()
        return wait_for(self.claim).start()


class Ticket:
    def __init__(self, actor, work):
        self.actor, self.work, self.stage = actor, work, actor.stage
        self.id = work_id(self.stage.id, work)
        self.progress = work.progress.copy()
        self.sequence = 0

    def letter(self, body):
        self.sequence += 1
        place = (self.stage.id, self.work.trial, self.work.ticket, self.sequence - 1)
        return Letter(*place, self.actor.id, kind_of(body), codec.pack(body))

    def post(self, *bodies):
        self.actor.store.queues.post_results([self.letter(each) for each in bodies])
        return self

    def start(self):
        return self.post(Started(time.time(), f"{self.actor.id}/0", "host"))

    def reported(self, loss, **more):
        step, metrics = self.progress.step + 1, {"loss": loss, **more}
        self.progress.add(step, metrics, self.stage.settings.scoring)
        return Reported(
            time.time(), step, self.progress.reports, metrics, final=step == self.stage.settings.max_steps
        )

    def report(self, loss, **more):
        return self.post(self.reported(loss, **more))

    def upload(self):
        return self.actor.store.blobs.put(
            key(self.id, f"step{self.progress.step}"), [b"%d" % self.progress.step]
        )

    def save(self):
        return self.post(Saved(Checkpoint(self.upload(), self.progress.copy()), best=True))

    def end(self, outcome=Outcome.COMPLETED):
        return self.post(Ended(time.time(), outcome))

    def halt(self):
        return self.actor.store.work.orders([self.id])[self.id].halt
