"""`hpod driver`: hosts the drivers that nobody else does."""

from __future__ import annotations

import logging
import socket
import time

from hpod.broker import lifetime, sweeping
from hpod.broker.children import Children
from hpod.broker.hosting import Hosting
from hpod.model.errors import BrokerAwayError
from hpod.store.home import Home, locator, named_broker
from hpod.store.store import Store

log = logging.getLogger(__name__)


def stand_by(home: Home, broker: str | None) -> None:
    """Until SIGTERM or SIGINT, or until the broker refuses the credentials."""
    locate = locator(broker)
    children = Children(home, home.path / f"drivers-{socket.gethostname()}.log")
    lifetime.log_to_stderr()
    with Store.at(locate, patience_s=0) as store:
        hosting = Hosting(store, children, locate().invite() if named_broker(broker) else None, None)
        outcome = None
        with lifetime.until_signalled():
            _await_broker(store)
            log.info("Standing by to host drivers for %s. Their output goes to %s.", locate(), children.log)
            sweeping.keep_sweeping(store)
            outcome = lifetime.in_thread(lambda: hosting.run(give_up_if_refused=True))
            outcome.exception()
        hosting.stop()
        if outcome:
            outcome.result()


def _await_broker(store: Store) -> None:
    said = False
    while True:
        try:
            store.settings()
            return
        except BrokerAwayError as error:
            if not said:
                log.warning("Waiting for the broker. %s", error)
            said = True
            time.sleep(0.5)
