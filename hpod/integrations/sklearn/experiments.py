"""The experiments that fits make in the broker, and how long they stay."""

from __future__ import annotations

import contextlib
import os
import re
import secrets
import socket
import sys
import time
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import psutil

import hpod
from hpod.model.errors import HpodError

if TYPE_CHECKING:
    from hpod.client.experiment import Experiment

_KEPT = 10
_STRANGERS_KEPT_S = 24 * 3600
_NAME = re.compile(r"searchcv-(?P<host>[0-9a-f]{8})-(?P<pid>\d+)-[0-9a-f]{6}")
_fitting: set[str] = set()  # the experiments that this process's threads are using


@contextlib.contextmanager
def new_experiment(keep: bool) -> Iterator[str]:
    """A name for one. Afterwards it is deleted, unless it has ended and is to be kept, as are older ones."""
    name = f"searchcv-{_host()}-{os.getpid()}-{secrets.token_hex(3)}"
    _fitting.add(name)
    is_reachable = True
    try:
        yield name
    except hpod.BrokerError:
        is_reachable = False
        raise
    finally:
        _fitting.discard(name)
        if is_reachable:
            with contextlib.suppress(HpodError):  # whatever is left, a later fit removes
                _remove_old(None if keep else name)


def _remove_old(unwanted: str | None) -> None:
    with hpod.connect() as client:
        newest_first = [each for each in reversed(client.experiments()) if _NAME.fullmatch(each.name)]
        kept = 0
        for experiment in newest_first:
            with contextlib.suppress(HpodError):  # another fit may be deleting it
                if experiment.name == unwanted or _has_expired(experiment, is_old=kept >= _KEPT):
                    experiment.delete()
                else:
                    kept += 1


def _has_expired(experiment: Experiment, is_old: bool) -> bool:
    """A fit that is under way needs its experiment, also for a moment after that has ended."""
    owner = _NAME.fullmatch(experiment.name)
    assert owner
    pid = int(owner["pid"])
    is_here = owner["host"] == _host()
    if is_here and pid == os.getpid():
        is_over = experiment.name not in _fitting
    else:
        is_over = is_here and not psutil.pid_exists(pid)
    if not (is_over or is_old):
        return False
    status = experiment.status(queues=False)
    if is_over:
        return is_old or not status.state.ended
    if is_here or (status.workers and not status.state.ended):
        return False
    changed = [each.to_dict()["updated"] for each in experiment.trials()]
    return bool(time.time() - max([status.created, *changed]) > _STRANGERS_KEPT_S)


def _host() -> str:
    """The same for processes that can see each other's ids. Containers may share a host's name."""
    namespace = os.readlink("/proc/self/ns/pid") if sys.platform == "linux" else ""
    return f"{zlib.crc32(f'{socket.gethostname()} {namespace}'.encode()):08x}"
