"""Fetching the drivers' verdicts for the attempts that run or upload here."""

from __future__ import annotations

import time
from collections.abc import Collection

from hpod.model.errors import HpodError
from hpod.worker.attempt import Attempt
from hpod.worker.contact import Contact

_DOUBT_S = 0.5  # after this long without a verdict, look whether there is a driver at all
_LONGEST_WAIT_S = 10.0


async def fetch(contact: Contact, attempts: Collection[Attempt]) -> None:
    if not attempts:
        return
    try:
        orders = await contact.call(contact.store.work.orders, [each.id for each in attempts])
        for attempt in attempts:
            if orders[attempt.id].cleared > attempt.cleared or orders[attempt.id].halt:
                attempt.experiment.driver_is_silent = False
            attempt.obey(orders[attempt.id])
        doubted = {each.experiment.id: each.experiment for each in attempts if _waited_s(each) > _DOUBT_S}
        for experiment in doubted.values():
            driver = await contact.call(contact.store.leases.driver, experiment.id)
            experiment.driver_is_silent |= not (driver and driver.live)
    except HpodError as error:
        contact.note(error)


def end_vain_waits(contact: Contact, running: Collection[Attempt]) -> None:
    """With no driver or no broker, trials train on."""
    for attempt in running:
        if _waited_s(attempt) > _LONGEST_WAIT_S:
            attempt.experiment.driver_is_silent = True
        if attempt.experiment.driver_is_silent or contact.away_since is not None:
            attempt.train_on()


def _waited_s(attempt: Attempt) -> float:
    return time.monotonic() - attempt.waiting[1] if attempt.waiting else 0.0
