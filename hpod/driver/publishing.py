"""Carrying out a committed round. Every write is safe to repeat, by this driver or a successor."""

from __future__ import annotations

import dataclasses
import sys

from hpod.engine.state import State
from hpod.model.errors import BrokerError, HpodError
from hpod.model.experiment import Experiment
from hpod.model.messages import Queue
from hpod.spec.settings import Settings
from hpod.store.journal import Prepared
from hpod.store.store import Store


class Publisher:
    def __init__(self, store: Store, experiment: Experiment) -> None:
        self._store = store
        self._experiment = experiment
        self._announced: object = None

    def publish(self, prepared: Prepared, settings: Settings, state: State | None = None) -> None:
        """`state` is what the round has left. A successor has none until it has published the last round."""
        store = self._store
        round = prepared.round
        experiment = self._experiment.id
        # A ticket that was issued and withdrawn in one round must exist before its verdict is written on it.
        store.work.enqueue(experiment, settings.pool, round.work)
        store.work.send(experiment, round.verdicts)
        store.journal.publish(prepared)
        for blob in round.deletions:
            self._delete(blob.id)
        for queue, ids in round.observed.items():
            if queue != Queue.REQUEST.value:
                store.queues.mark_actioned(Queue(queue), ids)
        standing = round.standing
        summary = (standing.state, standing.revision, standing.benched, standing.needs_driver)
        if summary != self._announced:
            if state and not standing.needs_driver:  # once that is announced, nobody replaces this driver
                self.sweep_orphans(state)
            current = dataclasses.replace(self._experiment, pool=settings.pool, priority=settings.priority)
            store.experiments.publish(current, round.number, standing)
            self._announced = summary
        # Last, because a pending request is all that summons a successor to a resting experiment.
        if requests := round.observed.get(Queue.REQUEST.value):
            store.queues.mark_actioned(Queue.REQUEST, requests)

    def sweep_orphans(self, state: State) -> None:
        """Delete uploads that no message named before their ticket closed, which nothing can ever hold."""
        stored = self._store.blobs.ids(self._experiment.id)
        held = {blob.id for trial in state.trials for blob in trial.blobs()} if stored else set()
        for blob_id in stored - held:
            place = blob_id.split(":")[1:3]
            if (
                len(place) == 2
                and all(each.isdecimal() for each in place)
                and int(place[0]) < len(state.trials)
            ):
                trial = state.trials[int(place[0])]
                ticket = int(place[1])
                if ticket <= trial.tickets and not (trial.work and trial.work.ticket == ticket):
                    self._delete(blob_id)

    def _delete(self, blob_id: str) -> None:
        # The id comes from a worker, which must not be able to have another experiment's data removed.
        if not blob_id.startswith(f"{self._experiment.id}:"):
            return
        try:
            self._store.blobs.delete(blob_id)
        except BrokerError:
            raise
        except HpodError as error:  # it lies where this machine cannot reach; the next sweep tries again
            print(f"{self._experiment.name}: {error}", file=sys.stderr)
