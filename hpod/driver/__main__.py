"""A driver's process. Its host starts it ahead of need, and later names the experiment on standard input."""

from __future__ import annotations

import gc
import json
import os
import sys

from hpod.driver.driver import Driver
from hpod.driver.lease import keep_lease
from hpod.engine.inputs import PluginFault
from hpod.model import driver_exit
from hpod.model.errors import BrokerError, HpodError
from hpod.store.home import locator
from hpod.store.store import Store

_PATIENCE_S = 600.0


def main() -> int:
    if not (line := sys.stdin.readline()):
        return 0
    job = json.loads(line)
    os.mkdir(job["scratch"])
    gc.set_threshold(100_000, 50)  # nearly all that it makes is trials, which stay
    crash = PluginFault(**job["crash"]) if job.get("crash") else None
    try:
        store = Store.at(locator(job["broker"]), _PATIENCE_S)
        driver = Driver(store, job["experiment"], job["token"], job["scratch"], crash)
        # A plug-in may never return, so losing the lease must not depend on the loop noticing it.
        keep_lease(
            store,
            job["experiment"],
            job["token"],
            driver.lease_s,
            lambda: _look_in_on(driver),
            lambda: driver.demand,
            lambda: os._exit(0),
        )
        driver.run()
    except HpodError as error:
        print(f"Driver {os.getpid()} gave up: {error}", file=sys.stderr)
        return driver_exit.BROKER_TROUBLE if isinstance(error, BrokerError) else 1
    return 0


def _look_in_on(driver: Driver) -> str:
    """A call that blocks the loop cannot be interrupted, so a successor has to hear the user instead."""
    if actions := driver.held_up_actions():
        os._exit(0 if "update" in actions else driver_exit.STUCK)
    return driver.note()


if __name__ == "__main__":
    code = main()
    sys.stdout.flush()
    os._exit(code)  # without waiting for threads that a plug-in may have started
