"""Removes what stale processes have written to deleted experiments, and what a killed backup held."""

from __future__ import annotations

import logging
import time

from hpod.broker import lifetime
from hpod.store.store import Store

log = logging.getLogger(__name__)

_TOMBSTONE_S = 86400
_MAIL_EVERY_S = 15
_TOMBSTONES_EVERY_S = 600


def sweep_once(store: Store, tombstones: bool) -> None:
    deleted = {each for each in store.queues.experiments_with_mail() if store.experiments.is_deleted(each)}
    if tombstones:
        deleted.update(store.experiments.tombstones(_TOMBSTONE_S))
    for experiment in deleted:
        for problem in store.experiments.sweep(experiment):
            log.warning("%s", problem)
    if tombstones:
        store.blobs.purge_condemned()


def keep_sweeping(store: Store) -> None:
    due = time.monotonic()

    def sweep() -> None:
        nonlocal due
        tombstones = time.monotonic() >= due
        sweep_once(store, tombstones)
        if tombstones:
            due = time.monotonic() + _TOMBSTONES_EVERY_S

    lifetime.repeat("sweeping", sweep, _MAIL_EVERY_S)
