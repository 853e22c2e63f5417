"""Where the managed MongoDB listens."""

from __future__ import annotations

import errno
import ipaddress
import random
import socket
from collections.abc import Sequence
from dataclasses import dataclass

from hpod.model.errors import HpodError, InputError

LOOPBACK = "127.0.0.1"
_EVERYWHERE = "0.0.0.0"
# Below the ports that outgoing connections get, so that the port is most likely still free at a restart.
_PORTS = range(20000, 32000)


@dataclass(frozen=True)
class Listening:
    addresses: tuple[str, ...]
    advertised: str | None  # the name for other machines; None: they cannot connect


def listening(host: str | None, advertise: str | None) -> Listening:
    """Loopback is always included, for this machine's own clients."""
    if host is None:
        return Listening((LOOPBACK,), None)
    if host in (_EVERYWHERE, "::"):
        return Listening(tuple(dict.fromkeys((_EVERYWHERE, host))), advertise or socket.gethostname())
    addresses = [each for each in _resolve(host) if _bind_error(each, 0) is None]
    if not addresses:
        raise InputError(
            f"--host {host} is not an address of this machine. Give one that is, or use "
            f"`--host 0.0.0.0 --advertise {host}` if connections to that name are forwarded here."
        )
    if not all(ipaddress.ip_address(each).is_loopback for each in addresses):
        return Listening(tuple(dict.fromkeys((LOOPBACK, *addresses))), advertise or host)
    if host != "localhost" and host.partition(".")[0] == socket.gethostname().partition(".")[0]:
        # Many systems map their own name to loopback, while other machines know the real address.
        return Listening((_EVERYWHERE,), advertise or host)
    return Listening(tuple(dict.fromkeys((LOOPBACK, *addresses))), advertise)


def _resolve(host: str) -> list[str]:
    try:
        return [str(each[4][0]) for each in socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError):
        return []


def choose_port(addresses: Sequence[str], preferred: int | None, required: bool) -> int:
    if preferred:
        error = _first_bind_error(addresses, preferred)
        if error is None:
            return preferred
        if required:
            raise port_taken(preferred, error)
    for port in random.SystemRandom().sample(_PORTS, 200):
        if _first_bind_error(addresses, port) is None:
            return port
    raise HpodError(f"No free port was found on {addresses[0]}. Name one with --port.")


def port_taken(port: int, error: OSError | None = None) -> HpodError:
    taken = error is None or error.errno == errno.EADDRINUSE
    why = "is taken by another program" if taken else f"cannot be used ({error})"
    return HpodError(f"Port {port} {why}. Choose another with --port, or leave it out to get a free one.")


def is_open(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((LOOPBACK, port)) == 0


def _first_bind_error(addresses: Sequence[str], port: int) -> OSError | None:
    return next(filter(None, (_bind_error(each, port) for each in addresses)), None)


def _bind_error(address: str, port: int) -> OSError | None:
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((address, port))
    except OSError as error:
        return error
    return None
