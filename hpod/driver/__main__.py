"""A driver's process. Its host starts it ahead of need, and later names the experiment on standard input."""

from __future__ import annotations

import gc
import json
import os
import sys

from hpod.driver.driver import Driver
from hpod.driver.lease import keep_lease
from hpod.model.errors import HpodError
from hpod.store.home import locator
from hpod.store.store import Store

_PATIENCE_S = 600.0


def main() -> int:
    if not (line := sys.stdin.readline()):
        return 0
    job = json.loads(line)
    os.mkdir(job["scratch"])
    gc.set_threshold(100_000, 50)  # nearly all that it makes is trials, which stay
    try:
        store = Store.at(locator(job["broker"]), _PATIENCE_S)
        driver = Driver(store, job["experiment"], job["token"], job["scratch"])
        # A plug-in may never return, so losing the lease must not depend on the loop noticing it.
        keep_lease(store, job["experiment"], job["token"], driver.lease_s, driver.note, lambda: os._exit(0))
        driver.run()
    except HpodError as error:
        print(f"Driver {os.getpid()} gave up: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    code = main()
    sys.stdout.flush()
    os._exit(code)  # without waiting for threads that a plug-in may have started
