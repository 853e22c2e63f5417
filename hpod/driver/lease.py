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

_DEMAND_S = 0.5  # a change of demand is published this soon


def keep_lease(
    store: Store,
    experiment: str,
    token: str,
    lease_s: float,
    note: Callable[[], str],
    demand: Callable[[], int],
    lost: Callable[[], None],
) -> None:
    def renew(trials: int) -> bool:
        with contextlib.suppress(BrokerAwayError):
            status = DriverStatus(socket.gethostname(), os.getpid(), note(), demand=trials)
            return store.leases.renew_driver(experiment, token, status, HELD_SHARE * lease_s)
        return True

    def rest(published: int) -> None:
        due = time.monotonic() + RENEWAL_SHARE * lease_s
        while (left_s := due - time.monotonic()) > 0:
            time.sleep(min(left_s, _DEMAND_S))
            if demand() != published:
                return

    def run() -> None:
        with contextlib.suppress(HpodError):
            while renew(published := demand()):
                rest(published)
        lost()

    threading.Thread(target=run, name="lease", daemon=True).start()
