"""What the service and the commands that control it tell each other through the home folder."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from hpod.broker import folder
from hpod.broker.process import Process
from hpod.model import codec
from hpod.model.errors import HpodError
from hpod.store.home import Home

T = TypeVar("T")

SETTINGS = "broker.json"
SERVICE = "service.json"
MONGOD = "mongod.json"
SERVICE_LOG = "broker.log"
MONGOD_LOG = "mongod.log"
DRIVERS_LOG = "drivers.log"
STARTING = "starting"
SERVING = "serving"
STOPPING = "stopping"
ENDED = "ended"
#: For --mongo-uri: go back to the managed MongoDB.
NO_URI = "none"
_SILENCE_S = 60


@dataclass(frozen=True)
class Options:
    """What one start asks for. None keeps what the last one had."""

    host: str | None = None
    advertise: str | None = None
    port: int | None = None
    mongo_uri: str | None = field(default=None, repr=False)
    lease_s: float | None = None
    drivers: bool = True


@dataclass(frozen=True)
class Settings:
    """What is remembered from the last start that succeeded."""

    host: str | None = None
    advertise: str | None = None
    port: int | None = None
    mongo_uri: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)
    mongod_version: str | None = None

    def changed_by(self, options: Options) -> Settings:
        uri = options.mongo_uri or (None if options.host or options.port else self.mongo_uri)
        return dataclasses.replace(
            self,
            host=options.host or self.host,
            advertise=options.advertise if options.host else self.advertise,
            port=options.port or self.port,
            mongo_uri=None if uri == NO_URI else uri,
        )


@dataclass
class ServiceRecord:
    machine: str
    process: Process
    state: str = STARTING
    on_demand: bool = False
    drivers: bool = True
    visits: int = 0  # rises whenever a command is told that the service runs, which puts off an idle exit
    deliberate: bool = False  # `hpod broker stop` ended it
    progress: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error: str = ""
    error_kind: str = ""
    vantage: str | None = None


@dataclass(frozen=True)
class MongodRecord:
    machine: str
    process: Process
    port: int
    setup: str  # its addresses and certificate; a service that wants others cannot adopt it
    vantage: str | None = None


@dataclass(frozen=True)
class DriverRecord:
    process: Process
    experiment: str
    token: str

    @property
    def file(self) -> str:
        return f"run/driver-{self.token}.json"


def read(home: Home, name: str, kind: type[T]) -> T | None:
    content = home.read(name)
    try:
        return None if content is None else codec.structure(kind, content)
    except codec.MalformedError as error:
        raise HpodError(f"{home.path / name} is damaged: it is {error}.") from None


def write(home: Home, name: str, record: Any) -> None:
    home.write(name, dataclasses.asdict(record))


def settings(home: Home) -> Settings:
    return read(home, SETTINGS, Settings) or Settings()


def service(home: Home) -> ServiceRecord | None:
    return read(home, SERVICE, ServiceRecord)


def mongod(home: Home) -> MongodRecord | None:
    return read(home, MONGOD, MongodRecord)


def drivers(home: Home) -> list[DriverRecord]:
    """Those that a service started and has not yet seen end."""
    found = (read(home, f"run/{each.name}", DriverRecord) for each in home.path.glob("run/driver-*.json"))
    return [each for each in found if each]


@contextlib.contextmanager
def exclusively(home: Home) -> Iterator[None]:
    """Held for each change of the service's record, and never while waiting for anything."""
    with folder.explained(home), folder.locked(home.path / "service.lock"):
        yield


def other_host(home: Home) -> str | None:
    """The machine that is using the folder, if it is not this one. A service touches its record often."""
    record = service(home)
    if record and record.state != ENDED and not home.is_here(record.machine, record.vantage):
        silence_s = time.time() - (home.path / SERVICE).stat().st_mtime
        if silence_s < _SILENCE_S:
            return record.machine
    # Its mongod may have outlived the service, and mongod's own lock may not reach across machines.
    server = mongod(home)
    if server and not home.is_here(server.machine, server.vantage) and folder.network_file_system(home.path):
        return server.machine
    return None
