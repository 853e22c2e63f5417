"""Keeps a driver running for each experiment that wants one. The service and `hpod driver` both do this."""

from __future__ import annotations

import contextlib
import logging
import math
import secrets
import shutil
import signal
import socket
import time
from dataclasses import dataclass, field

from hpod.broker import folder, process, records
from hpod.broker.children import Child, Children
from hpod.broker.crashes import Crashes
from hpod.broker.records import DriverRecord
from hpod.model import driver_exit
from hpod.model.errors import BrokerAwayError, BrokerError, HpodError
from hpod.model.exits import describe_exit
from hpod.model.fleet import DriverStatus
from hpod.store import bell
from hpod.store.home import Home
from hpod.store.leases import HELD_SHARE
from hpod.store.store import Store

log = logging.getLogger(__name__)

_POLL_S = 1.0
_IDLE_POLL_S = 5.0  # while no experiment wants a driver: the bell rings for the next that does
_FIRST_DELAY_S = 0.25
_LONGEST_DELAY_S = 10.0
_QUICK_S = 30.0
_IMPORTS_S = 5.0
_SPARE_DELAY_S = 2.0  # the first trials need the cores more than the next spare does
_EXIT_GRACE_S = 10.0


@dataclass
class _Hosted:
    record: DriverRecord
    child: Child | None  # None: an earlier service started it
    since: float = field(default_factory=time.monotonic)
    held: float = field(default_factory=time.monotonic)  # when it was last seen to hold its lease
    frozen: bool = False

    def is_alive(self) -> bool:
        return self.child.poll() is None if self.child else self.record.process.is_alive()


@dataclass
class _Backoff:
    strikes: int = 0
    until: float = 0.0
    crashes: Crashes = field(default_factory=Crashes)


class Hosting:
    def __init__(self, store: Store, children: Children, invite: str | None, home: Home | None) -> None:
        """Drivers are put on record in `home`, if given, for a later service to adopt or stop."""
        self._store = store
        self._children = children
        self._invite = invite
        self._home = home
        self._wake = children.exited
        self._stopping = self._idle = False
        self._hosted = [_Hosted(each, None) for each in records.drivers(home)] if home else []
        self._backoff: dict[str, _Backoff] = {}
        self._contact = self._contact_since = self._employed = -math.inf

    def run(self, give_up_if_refused: bool) -> None:
        """Until `stop`, and then ends its drivers."""
        deaf = self._store.bell.listen([bell.EXPERIMENTS], lambda _: self._wake.set())
        trouble = ""
        try:
            while not self._stopping:
                self._wake.clear()
                try:
                    self.run_once()
                    if trouble:
                        log.info("Hosting drivers again.")
                    trouble = ""
                except (HpodError, OSError) as error:
                    refused = isinstance(error, BrokerError) and not isinstance(error, BrokerAwayError)
                    if refused and give_up_if_refused:
                        raise
                    if not trouble:
                        log.warning("Waiting for the broker. %s", error)
                    trouble = str(error)
                    self._contact = -math.inf
                time.sleep(0.02)  # a busy bell must not make this a busy loop
                if not self._stopping:
                    self._wake.wait(self._pause_s())
        finally:
            deaf.set()
            self._end_drivers()

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()

    def run_once(self) -> None:
        self._idle = False
        lease_s = self._store.settings().lease_s
        self._release_ended()
        wanted = self._wanted()
        self._backoff = {each: backoff for each, backoff in self._backoff.items() if each in wanted}
        self._kill_frozen(lease_s)
        hosted = {each.record.experiment for each in self._hosted}
        for experiment in wanted:
            due = self._backoff.get(experiment, _Backoff()).until <= time.monotonic()
            if experiment not in hosted and due and not self._stopping:
                self._host(experiment, wanted[experiment], lease_s)
        if not self._children.has_spare and time.monotonic() - self._employed > _SPARE_DELAY_S:
            self._children.spare()
        folder.trim_log(self._children.log)
        self._idle = self._children.has_spare and not wanted and not self._hosted

    def _pause_s(self) -> float:
        waits = (each.until - time.monotonic() for each in self._backoff.values())
        return min([_IDLE_POLL_S if self._idle else _POLL_S, *(each for each in waits if each > 0)])

    def _wanted(self) -> dict[str, str]:
        """Names by id."""
        wanted = {each.id: each.name for each in self._store.experiments.needing_driver()}
        for addressee in self._store.queues.experiments_with_mail() - wanted.keys():
            if experiment := self._store.experiments.by_id(addressee):
                wanted[experiment.id] = experiment.name
        return wanted

    def _host(self, experiment: str, name: str, lease_s: float) -> None:
        holder = self._store.leases.driver(experiment)
        if holder and holder.live:
            return
        child = self._children.spare()
        token = secrets.token_hex(8)
        record = DriverRecord(process.Process.of(child.pid), experiment, token)
        status = DriverStatus(socket.gethostname(), child.pid)
        if self._store.leases.acquire_driver(experiment, token, status, HELD_SHARE * lease_s):
            if self._home:
                records.write(self._home, record.file, record)
            job = {"experiment": experiment, "token": token, "broker": self._invite}
            scratch = str(self._children.scratch(token))
            self._children.employ(child, {**job, "scratch": scratch, "crash": self._crash(experiment)})
            self._hosted.append(_Hosted(record, child))
            self._employed = time.monotonic()
            log.info("Driver %d has taken on %s.", child.pid, name)

    def _crash(self, experiment: str) -> dict[str, str] | None:
        verdict = self._backoff.get(experiment, _Backoff()).crashes.verdict
        where = f"The drivers' output is in {self._children.log} on {socket.gethostname()}."
        return verdict | {"traceback": where} if verdict else None

    def _release_ended(self) -> None:
        for hosted in [each for each in self._hosted if not each.is_alive()]:
            record = hosted.record
            note = self._note(hosted)
            self._store.leases.release_driver(record.experiment, record.token, note)
            self._hosted.remove(hosted)
            self._back_off(hosted, failed=bool(note))
            shutil.rmtree(self._children.scratch(record.token), ignore_errors=True)
            if self._home:
                (self._home.path / record.file).unlink(missing_ok=True)
            log.info("Driver %d has ended%s", record.process.pid, f": {note}" if note else ".")
            self._store.bell.ring([bell.EXPERIMENTS])

    def _note(self, hosted: _Hosted) -> str:
        if hosted.frozen:
            ending = "stopped renewing its lease and was killed"
        elif hosted.child and hosted.child.returncode and not self._stopping:
            ending = describe_exit(hosted.child.returncode)
        else:
            return ""
        return f"the last driver {ending}; see {self._children.log} on {socket.gethostname()}"

    def _back_off(self, hosted: _Hosted, failed: bool) -> None:
        """Even a first failure waits a little, which gives a standby its turn: it may have what this host
        lacks. Clean exits count too, while the experiment goes on wanting a driver."""
        now = time.monotonic()
        backoff = self._backoff.setdefault(hosted.record.experiment, _Backoff())
        backoff.strikes = backoff.strikes + 1 if now - hosted.since < _QUICK_S else 1
        calls = driver_exit.open_calls(self._children.scratch(hosted.record.token))
        code = hosted.child.returncode if hosted.child else 0
        backoff.crashes.add(code, calls, was_quick=now - hosted.since < _QUICK_S)
        if failed or backoff.strikes > 1:
            backoff.until = now + min(_LONGEST_DELAY_S, _FIRST_DELAY_S * 2 ** min(backoff.strikes - 1, 10))

    def _kill_frozen(self, lease_s: float) -> None:
        holders = [(each, self._store.leases.driver(each.record.experiment)) for each in self._hosted]
        # After an outage, or a freeze of this process, a healthy driver has had no chance to renew either.
        now = time.monotonic()
        if now - self._contact > _POLL_S + lease_s / 2:
            self._contact_since = now
        self._contact = now
        for hosted, holder in holders:
            own = holder is not None and holder.pid == hosted.record.process.pid
            if own and holder and holder.live:
                hosted.held = now
                continue
            strikes = self._backoff.get(hosted.record.experiment, _Backoff()).strikes
            started = now - hosted.since > _IMPORTS_S * (1 + strikes)
            # One that has lost to a rival gets a lease in which to notice that and leave.
            overdue = own or now - hosted.held > lease_s
            if started and overdue and now - self._contact_since >= lease_s:
                hosted.frozen = True
                hosted.record.process.send(signal.SIGKILL)

    def _end_drivers(self) -> None:
        self._stopping = True
        self._children.dismiss_spare()
        process.end([each.record.process for each in self._hosted], _EXIT_GRACE_S)
        for hosted in self._hosted:
            if hosted.child:
                hosted.child.wait()
        with contextlib.suppress(HpodError):
            self._release_ended()
