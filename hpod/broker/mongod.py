"""The managed mongod: started, adopted from a service that was killed, watched and ended."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import resource
import secrets
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from hpod.broker import folder, install, network, process, records
from hpod.broker.records import MongodRecord, Settings
from hpod.model.errors import HpodError
from hpod.model.exits import describe_exit
from hpod.store.address import OWNER, Address, split_place
from hpod.store.home import Home
from hpod.store.vantage import vantage

if TYPE_CHECKING:
    from hpod.broker.certificates import Certificates

_BOOT_S = 600  # recovery after a crash replays the journal
_EXIT_GRACE_S = 60
_EXIT_NETWORK = 48
_EXIT_WRONG_VERSION = 62
# mongod runs only once its id is on record, so a service killed in between leaves nothing behind.
_GATE = ["/bin/sh", "-c", 'read -r go && exec "$@"', "sh"]
_LEAN = [
    "--nounixsocket",
    "--quiet",
    "--wiredTigerCacheSizeGB=0.25",
    "--setParameter=diagnosticDataCollectionEnabled=false",
    # A slow operation is logged with its content. Each wait at the doorbell would count as one.
    "--slowOpSampleRate=0",
]
# Each start makes a journal file, of 100 MB by default.
_SMALL_LOG = "log=(file_max=10MB,prealloc=false)"
# Documents that were deleted during a flush stay in their file until a clean-up, which by default passes over
# a lone server's collections. Its other job, rewriting pages that are in use, would only take more space.
_PROMPT_CLEANUP = (
    "checkpoint_cleanup=(method=reclaim_space,wait=2),heuristic_controls=(obsolete_tw_btree_max=0)"
)


class Mongod:
    def __init__(self, home: Home, settings: Settings, port_required: bool, say: Callable[[str], None]):
        self._home = home
        self._port_required = port_required
        self._say = say
        self._child: subprocess.Popen[bytes] | None = None
        self._record: MongodRecord | None = None
        self._log_start = 0
        self._certificates: Certificates | None = None
        self.settings = dataclasses.replace(settings, password=_password(home))
        self.listening = network.listening(settings.host, settings.advertise)

    @property
    def address(self) -> Address:
        authority = self._certificates.authority if self._certificates else None
        return Address(
            None, network.LOOPBACK, self.settings.port or 0, OWNER, self.settings.password, authority
        )

    def launch(self) -> None:
        """Returns without waiting for it to listen."""
        self._ensure_certificates()
        found = records.mongod(self._home)
        self._child = None
        if found and found.process.is_alive() and self._fits(found):
            self._record = found
        else:
            end(self._home)
            self._record = self._spawn()
        self.settings = dataclasses.replace(self.settings, port=self._record.port)

    def wait_until_open(self) -> None:
        deadline = time.monotonic() + _BOOT_S
        relaunches = 0
        while True:
            if not self.is_alive():
                # An adopted one may have been on its way out, and a free port may have been taken since.
                lost_port = self._child and self._child.wait() == _EXIT_NETWORK and not self._port_required
                if (self._child and not lost_port) or (relaunches := relaunches + 1) > 3:
                    raise self.failure()
                self.launch()
            elif network.is_open(self.address.port):
                return
            elif time.monotonic() > deadline:
                raise HpodError(f"mongod does not answer. See {self._home.path / records.MONGOD_LOG}.")
            time.sleep(0.005)

    def is_alive(self) -> bool:
        if self._child:
            return self._child.poll() is None
        return self._record is not None and self._record.process.is_alive()

    def renew_certificate(self, reload: Callable[[], None]) -> None:
        """`reload` makes the running server read its certificate again."""
        self._ensure_certificates()
        if self._record and self._record.setup != self._setup():
            reload()
            self._record = dataclasses.replace(self._record, setup=self._setup())
            records.write(self._home, records.MONGOD, self._record)

    def stop(self) -> None:
        # The record in the folder is not asked, since the folder may have been deleted.
        if self._record:
            process.end([self._record.process], _EXIT_GRACE_S)

    def failure(self) -> HpodError:
        """Why it is not running."""
        code = self._child.wait() if self._child else None
        log = self._home.path / records.MONGOD_LOG
        data = self._home.path / "data"
        output = folder.read_log(log, self._log_start)
        if code == -signal.SIGILL:
            return HpodError(
                "MongoDB cannot run on this processor: it needs AVX on x86-64, or ARMv8.2-A on Arm. In a "
                "virtual machine, pass the host's CPU type through. Otherwise run the broker on another "
                "machine, or use an existing MongoDB with --mongo-uri."
            )
        if "No space left on device" in output or "quota exceeded" in output:
            return folder.disk_full(self._home.path)
        if code == _EXIT_NETWORK and "already in use" in output:
            return network.port_taken(self.address.port)
        if "DBPathInUse" in output:
            return HpodError(
                f"{data} is in use by another mongod, perhaps on another host or in a container. Stop that "
                "one, or set HPOD_HOME to another folder."
            )
        if code == _EXIT_WRONG_VERSION:
            version = self.settings.mongod_version or "of another version"
            return HpodError(
                f"{data} was written by MongoDB {version}, and this mongod cannot read it. Set HPOD_MONGOD "
                "to a mongod of that version."
            )
        ending = "ended" if code is None else describe_exit(code)
        return HpodError(f"mongod {ending}{_last_complaint(output)}. See {log}.")

    def _ensure_certificates(self) -> None:
        if self.settings.host:
            from hpod.broker import certificates

            advertised = self.settings.advertise and split_place(self.settings.advertise)[0]
            self._certificates = certificates.ensure(self._home, [self.settings.host, advertised])

    def _setup(self) -> str:
        return f"{','.join(self.listening.addresses)} {self._certificates and self._certificates.serial}"

    def _fits(self, record: MongodRecord) -> bool:
        return record.setup == self._setup() and (
            record.port == self.settings.port or not self._port_required
        )

    def _spawn(self) -> MongodRecord:
        program = install.find_mongod(self._say)
        data = self._home.path / "data"
        log = self._home.path / records.MONGOD_LOG
        data.mkdir(exist_ok=True, mode=0o700)
        if folder.is_full(data):
            raise folder.disk_full(self._home.path)
        port = network.choose_port(self.listening.addresses, self.settings.port, self._port_required)
        # Early builds of 8.0 refuse to start with those settings.
        storage = f"{_SMALL_LOG},{_PROMPT_CLEANUP}" if program == install.own_mongod() else _SMALL_LOG
        options = [*self._access(), *_LEAN, f"--wiredTigerEngineConfigString={storage}"]
        _raise_file_limit()
        with folder.open_log(log) as output:
            self._log_start = output.tell()
            self._child = subprocess.Popen(
                [*_GATE, program, f"--dbpath={data}", f"--port={port}", *options],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                # Without this, MongoDB 8's allocator crashes on some recent kernels.
                env=folder.child_environment(self._home) | {"GLIBC_TUNABLES": "glibc.pthread.rseq=1"},
                cwd=folder.working_directory(self._home),
                start_new_session=True,
            )
        server = process.Process.of(self._child.pid)
        record = MongodRecord(socket.gethostname(), server, port, self._setup(), vantage(self._home.path))
        assert self._child.stdin
        with self._child.stdin as gate:
            records.write(self._home, records.MONGOD, record)
            gate.write(b"\n")
        return record

    def _access(self) -> list[str]:
        addresses = self.listening.addresses
        options = ["--auth", "--setParameter=authenticationMechanisms=SCRAM-SHA-256"]
        options.append(f"--bind_ip={','.join(addresses)}")
        if any(":" in each for each in addresses):
            options.append("--ipv6")
        if self._certificates:
            options += [
                "--tlsMode=requireTLS",
                f"--tlsCertificateKeyFile={self._certificates.server_file}",
                f"--tlsCAFile={self._certificates.authority_file}",
                "--tlsAllowConnectionsWithoutCertificates",
                "--tlsDisabledProtocols=TLS1_0,TLS1_1",
            ]
        return options


def end(home: Home) -> bool:
    """End the folder's mongod, whoever started it. False if none was running."""
    record = records.mongod(home)
    running = record is not None and record.process.is_alive()
    if record:
        process.end([record.process], _EXIT_GRACE_S)
        with records.exclusively(home):
            if records.mongod(home) == record:
                (home.path / records.MONGOD).unlink()
    return running


def _password(home: Home) -> str:
    """It is on disk before MongoDB hears of it, so a first start can be cut short anywhere."""
    stored = records.settings(home)
    if stored.password:
        return stored.password
    password: str = (home.read("credentials.json") or {}).get("password") or secrets.token_urlsafe(24)
    records.write(home, records.SETTINGS, dataclasses.replace(stored, password=password))
    return password


def _raise_file_limit() -> None:
    """mongod caps its connections by it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 64000 if hard == resource.RLIM_INFINITY else min(64000, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _last_complaint(output: str) -> str:
    for line in reversed(output.splitlines()):
        try:
            entry = json.loads(line)
            if entry["s"] in "EF":
                return f": {entry['msg'].strip()} {json.dumps(entry.get('attr', ''))}"[:400]
        except (ValueError, TypeError, KeyError):
            if line.strip():
                return f": {line.strip().rstrip('.')}"[:400]
    return ""
