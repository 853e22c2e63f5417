"""Starts, stops and inspects a home folder's broker. Importing this loads no pymongo."""

from __future__ import annotations

import contextlib
import os
import socket
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hpod.broker import folder, process, records
from hpod.broker.records import Options, ServiceRecord
from hpod.model import codec
from hpod.model.errors import BrokerAwayError, BrokerError, HpodError, HpodWarning, InputError
from hpod.store.address import Address, parse_address, split_place
from hpod.store.home import Home
from hpod.store.vantage import vantage

if TYPE_CHECKING:
    from hpod.store.admin import Invite

_SHORTEST_LEASE_S = 1.0
_LONGEST_LEASE_S = 86400.0
_EXIT_GRACE_S = 90.0
_FAILURES = {kind.__name__: kind for kind in (InputError, BrokerError, BrokerAwayError)}

#: The services that this process launched and has not yet waited for.
_launched: dict[Home, process.Process] = {}


@dataclass(frozen=True)
class Status:
    running: bool
    home: str
    machine: str | None = None
    pid: int | None = None
    mongod_pid: int | None = None
    host: str | None = None
    port: int | None = None
    tls: bool = False
    external: str | None = None  # the hosts of a MongoDB named by --mongo-uri
    on_demand: bool = False
    drivers: bool = True
    lease_s: float | None = None
    invites: tuple[Invite, ...] = ()
    problem: str | None = None


def is_running(home: Home) -> bool:
    """Whether a service on this machine serves, or is about to."""
    record = records.service(home)
    return (
        record is not None
        and record.state in (records.STARTING, records.SERVING)
        and record.process.is_alive()
    )


def was_stopped(home: Home) -> bool:
    """Whether its last end was a deliberate `hpod broker stop`."""
    record = records.service(home)
    return record is not None and record.deliberate


def launch(home: Home) -> None:
    """Start the service on demand if none runs, without waiting. `start` reports what went wrong."""
    with contextlib.suppress(HpodError):
        _refuse_other_host(home, on_demand=True)
        record, new = _find_or_claim(home, Options(), True, _spawn)
        if new:
            _launched[home] = record.process


def start(
    home: Home,
    *,
    host: str | None = None,
    port: int | None = None,
    mongo_uri: str | None = None,
    lease_s: float | None = None,
    on_demand: bool = False,
    advertise: str | None = None,
    drivers: bool = True,
) -> bool:
    """Returns once the broker serves: True if it had to be started, False if it was running."""
    options = _checked(Options(host, advertise, port, mongo_uri, lease_s, drivers))
    _refuse_other_host(home, on_demand)
    launched = _launched.pop(home, None)
    earlier = records.service(home)
    if earlier and earlier.process == launched and earlier.error_kind:
        raise _failure(home, earlier)
    while True:
        record, new = _find_or_claim(home, options, on_demand, _spawn)
        if record.state == records.STOPPING or (record.state == records.ENDED and not new):
            process.end([record.process], _EXIT_GRACE_S)
            continue
        _await_service(home, record, report=new or record.process == launched)
        if not new:
            _apply(home, options)
        return new or record.process == launched


def run_in_foreground(home: Home, options: Options) -> None:
    """Be the service, until SIGTERM or SIGINT."""
    from hpod.broker import lifetime
    from hpod.broker.service import Service

    options = _checked(options)
    _refuse_other_host(home, on_demand=False)
    if (earlier := records.service(home)) and earlier.process.is_alive():
        if is_running(home) and not earlier.on_demand:
            raise _already_runs(earlier, "--foreground")
        process.end([earlier.process], _EXIT_GRACE_S)
    record, new = _find_or_claim(home, options, False, _be_service)
    if not new:
        raise _already_runs(record, "--foreground")
    lifetime.log_to_stderr()
    Service(home, options).run()


def stop(home: Home) -> bool:
    """Also ends what a killed service has left running. False if nothing ran."""
    from hpod.broker import mongod

    if (record := records.service(home)) is None:
        return False
    if not record.process.is_alive() and (machine := records.other_host(home)):
        raise BrokerError(f"The broker of {home.path} runs on {machine}. Run `hpod broker stop` there.")
    with contextlib.suppress(HpodError), records.exclusively(home):  # a full disk must not prevent a stop
        record = records.service(home) or record
        record.deliberate = True
        record.state = records.STOPPING if record.process.is_alive() else records.ENDED
        records.write(home, records.SERVICE, record)
    ran = record.process.is_alive()
    process.end([record.process], _EXIT_GRACE_S)
    if (successor := records.service(home)) and successor.process != record.process:
        return ran
    orphans = [each.process for each in records.drivers(home) if each.process.is_alive()]
    process.end(orphans, grace_s=10)
    return mongod.end(home) or ran or bool(orphans)


def status(home: Home) -> Status:
    record = records.service(home)
    settings = records.settings(home)
    server = records.mongod(home)
    if record is None:
        return Status(False, str(home.path))
    elsewhere = records.other_host(home) is not None
    running = elsewhere or (record.state == records.SERVING and record.process.is_alive())
    mongod_pid = server.process.pid if server and (elsewhere or server.process.is_alive()) else None
    lease_s = None
    problem = record.error or None
    invites: tuple[Invite, ...] = ()
    if running:
        from hpod.store import admin
        from hpod.store.store import Store

        try:
            with Store.at(home.address, patience_s=0, timeout_s=3) as store:
                lease_s = store.settings().lease_s
                invites = () if settings.mongo_uri else admin.invites(store.connection)
        except HpodError as error:
            problem = problem or str(error)
    elif is_running(home):
        problem = "It is starting."
    elif mongod_pid:
        problem = "Its service is gone but mongod still runs. Run `hpod broker start` or `hpod broker stop`."
    managed = settings.mongo_uri is None
    return Status(
        running,
        str(home.path),
        record.machine,
        record.process.pid if running else None,
        mongod_pid,
        host=(settings.host or Address.host) if managed else None,
        port=settings.port if managed else None,
        tls=managed and settings.host is not None,
        external=None if managed else str(Address(uri=settings.mongo_uri)),
        on_demand=running and record.on_demand,
        drivers=record.drivers,
        lease_s=lease_s,
        invites=invites,
        problem=problem,
    )


def _checked(options: Options) -> Options:
    if options.lease_s is not None and not _SHORTEST_LEASE_S <= options.lease_s <= _LONGEST_LEASE_S:
        raise InputError("--lease must be between 1s and 24h. The default is 30s.")
    if options.port is not None and not 0 < options.port < 65536:
        raise InputError(f"--port must be between 1 and 65535, got {options.port}.")
    if options.advertise and not options.host:
        raise InputError("--advertise needs --host, such as --host 0.0.0.0.")
    if options.advertise:
        split_place(options.advertise)
    if options.mongo_uri in (None, records.NO_URI):
        return options
    if options.host or options.port:
        raise InputError("--host and --port are for the MongoDB that hpod runs, so not for --mongo-uri.")
    uri = None
    with contextlib.suppress(InputError):
        uri = parse_address(options.mongo_uri or "").uri
    if uri is None:
        raise InputError("--mongo-uri takes a mongodb:// URI, a file that holds one, or `none`.")
    return Options(mongo_uri=uri, lease_s=options.lease_s, drivers=options.drivers)


def _refuse_other_host(home: Home, on_demand: bool) -> None:
    if on_demand and (machine := home.other_owner()):
        raise BrokerAwayError(
            f"The broker of {home.path} belongs to {machine}. Run `hpod broker start` there, or set "
            "HPOD_HOME to a folder of this machine's own."
        )
    if machine := records.other_host(home):
        raise BrokerError(
            f"{home.path} is in use by the broker on {machine}. Run `hpod broker stop` there, or set "
            f"HPOD_HOME to another folder. If {machine} is gone for good, delete {records.SERVICE} and "
            f"{records.MONGOD} in that folder."
        )


def _find_or_claim(
    home: Home, options: Options, on_demand: bool, begin: Callable[[Home, Options, bool], ServiceRecord]
) -> tuple[ServiceRecord, bool]:
    """The record of the folder's one service, and whether `begin` was called to make it."""
    with records.exclusively(home):
        record = records.service(home)
        if record is None or not record.process.is_alive():
            return begin(home, options, on_demand), True
        record.visits += 1
        record.on_demand &= on_demand
        records.write(home, records.SERVICE, record)
        return record, False


def _put_on_record(home: Home, pid: int, options: Options, on_demand: bool) -> ServiceRecord:
    record = ServiceRecord(socket.gethostname(), process.Process.of(pid), vantage=vantage(home.path))
    record.on_demand = on_demand
    record.drivers = options.drivers
    records.write(home, records.SERVICE, record)
    return record


def _be_service(home: Home, options: Options, on_demand: bool) -> ServiceRecord:
    return _put_on_record(home, os.getpid(), options, on_demand)


def _spawn(home: Home, options: Options, on_demand: bool) -> ServiceRecord:
    with folder.open_log(home.path / records.SERVICE_LOG) as output:
        child = subprocess.Popen(
            [sys.executable, "-m", "hpod.broker"],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=folder.child_environment(home),
            cwd=folder.working_directory(home),
            start_new_session=True,
        )
    assert child.stdin
    with contextlib.suppress(BrokenPipeError), child.stdin as pipe:
        record = _put_on_record(home, child.pid, options, on_demand)
        pipe.write(codec.pack(options))
    threading.Thread(target=child.wait, daemon=True).start()  # or a long-lived caller would keep a zombie
    return record


def _await_service(home: Home, awaited: ServiceRecord, report: bool) -> None:
    shown = 0
    while True:
        alive = awaited.process.is_alive()
        record = records.service(home) or awaited
        if record.process != awaited.process:  # it failed, and another command has started the next
            awaited = record
            shown = 0
            continue
        if report or record.state == records.STARTING:
            for line in record.progress[shown:]:
                print(line, file=sys.stderr, flush=True)
            shown = len(record.progress)
        if not alive:
            raise _failure(home, record)
        if record.state == records.SERVING:
            for warning in record.warnings if report else ():
                warnings.warn(warning, HpodWarning, stacklevel=3)
            return
        time.sleep(0.01)


def _failure(home: Home, record: ServiceRecord) -> HpodError:
    if record.error:
        return _FAILURES.get(record.error_kind, HpodError)(record.error)
    if record.deliberate:
        return BrokerAwayError("The broker was stopped while it was starting.")
    if folder.is_full(home.path):  # so the service could not record that
        return folder.disk_full(home.path)
    log = home.path / records.SERVICE_LOG
    last = folder.read_log(log).strip().rpartition("\n")[2]
    return HpodError(f"The broker ended while it was starting. The last line of {log} is: {last}")


def _apply(home: Home, options: Options) -> None:
    """Options given to a broker that runs already."""
    if options == Options():
        return
    record = records.service(home)
    settings = records.settings(home)
    wanted = settings.changed_by(options)
    names = ("mongo_uri", "host", "advertise", "port")
    changes = [
        f"--{each.replace('_', '-')}" for each in names if getattr(wanted, each) != getattr(settings, each)
    ]
    if record and record.drivers and not options.drivers:
        changes.append("--no-drivers")
    if record and changes:
        raise _already_runs(record, " and ".join(changes))
    if options.lease_s is not None:
        from hpod.store import schema
        from hpod.store.store import Store

        with Store.at(home.address) as store:
            schema.prepare(store.connection, options.lease_s)


def _already_runs(record: ServiceRecord, change: str) -> HpodError:
    return HpodError(
        f"The broker is already running (pid {record.process.pid}), and {change} cannot be changed while it "
        "does. Run `hpod broker stop`, then this command again. Experiments carry on afterwards."
    )
