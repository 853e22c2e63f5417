"""A driver's lease, renewed beside its loop."""

from __future__ import annotations

import contextlib
import os
import socket
import threading
import time
from collections.abc import Callable

from hpod.model.errors import BrokerAwayError, HpodError
from hpod.model.fleet import DriverStatus
from hpod.store.leases import HELD_SHARE, RENEWAL_SHARE
from hpod.store.store import Store


def keep_lease(
    store: Store,
    experiment: str,
    token: str,
    lease_s: float,
    note: Callable[[], str],
    lost: Callable[[], None],
) -> None:
    def renew() -> bool:
        with contextlib.suppress(BrokerAwayError):
            status = DriverStatus(socket.gethostname(), os.getpid(), note())
            return store.leases.renew_driver(experiment, token, status, HELD_SHARE * lease_s)
        return True

    def run() -> None:
        with contextlib.suppress(HpodError):
            while renew():
                time.sleep(RENEWAL_SHARE * lease_s)
        lost()

    threading.Thread(target=run, name="lease", daemon=True).start()
