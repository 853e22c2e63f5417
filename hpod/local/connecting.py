"""Finds the broker, and starts this machine's own on demand. Importing this loads no pymongo."""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING

from hpod.broker import control
from hpod.model.errors import BrokerAwayError
from hpod.store.address import Address
from hpod.store.home import Home, locator, named_broker

if TYPE_CHECKING:
    from hpod.client.client import Client

_TOUCH_EVERY_S = 2.0
_TOUCH_LASTS_S = 6.0


def own_home(broker: str | None) -> Home | None:
    """The home folder, if its broker is the one meant and is this machine's to start."""
    if named_broker(broker):
        return None
    home = Home.from_environment()
    return None if home.other_owner() else home


def launch(broker: str | None) -> None:
    """Lets the broker start while the caller does its imports."""
    if home := own_home(broker):
        control.launch(home)


def connect(broker: str | None = None) -> Client:
    """Connect to a broker, to submit experiments or to look at them.

    Args:
        broker: An invite, a file that holds one, or a MongoDB URI. By default it is `HPOD_BROKER`, or else
            this machine's own broker, which is started if it is not running.

    Example:
        with hpod.connect() as client:
            for experiment in client.experiments():
                print(experiment.name, experiment.status().state)
    """
    launch(broker)
    from hpod.client.client import Client
    from hpod.store.store import Store

    if (home := own_home(broker)) is None:
        return Client(Store.at(locator(broker)))
    control.start(home, on_demand=True)

    def revived() -> Address:
        # A client may outlive a broker that retired for want of use, or whose service was killed.
        if not control.is_running(home):
            if control.was_stopped(home):
                raise BrokerAwayError("The broker was stopped. `hpod broker start` starts it again.")
            control.start(home, on_demand=True)
        return home.address()

    store = Store.at(revived)
    touched = -math.inf

    def tend() -> None:
        nonlocal touched
        if time.monotonic() - touched >= _TOUCH_EVERY_S:
            revived()
            store.leases.touch_client(_TOUCH_LASTS_S)
            touched = time.monotonic()

    return Client(store, tend)
