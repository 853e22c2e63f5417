"""How the service and the standby log, repeat their chores, and are ended by a signal."""

from __future__ import annotations

import contextlib
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future

from hpod.model.errors import BrokerAwayError, HpodError


class _Signalled(BaseException):
    pass


@contextlib.contextmanager
def until_signalled() -> Iterator[None]:
    """A signal ends the block. Once it has ended, in any way, signals no longer disturb the clean-up."""
    armed = True

    def interrupt(*_: object) -> None:
        nonlocal armed
        if armed:
            armed = False
            raise _Signalled

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, interrupt)
    try:
        yield
    except _Signalled:
        pass
    finally:
        armed = False


def in_thread(work: Callable[[], None]) -> Future[None]:
    """For work that a signal must not cut short: those are raised in the main thread only."""
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            work()
            outcome.set_result(None)
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger = logging.getLogger("hpod.broker")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)


def repeat(name: str, chore: Callable[[], None], every_s: float) -> None:
    """In a thread, so that a long chore delays no driver. It rests at least as long as it has worked."""

    def run() -> None:
        said = ""
        while True:
            began = time.monotonic()
            try:
                chore()
            except BrokerAwayError:
                pass
            except HpodError as error:
                if str(error) != said:
                    said = str(error)
                    logging.getLogger(__name__).warning("%s: %s", name, said)
            time.sleep(max(every_s, time.monotonic() - began))

    threading.Thread(target=run, name=name, daemon=True).start()
