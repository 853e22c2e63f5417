"""Listens on a port, and serves the dashboard there."""

from __future__ import annotations

import errno
import gc
import ipaddress
import secrets
import socket
import threading
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

from hpod.dashboard.assets import plotly_script
from hpod.model.errors import HpodError, HpodWarning, InputError, import_extra

if TYPE_CHECKING:
    from hpod.client.client import Client

_FIRST_PORT = 8470
_PORTS_TRIED = 20


def serve(
    connect: Callable[[], Client], host: str, port: int | None, announce: Callable[[str], None]
) -> None:
    """Until a signal ends it. `announce` is given the address once a browser can connect."""
    packages = "plotly starlette uvicorn"
    plotly_script("The dashboard", packages)
    import_extra("starlette", packages, "The dashboard")
    uvicorn = import_extra("uvicorn", packages, "The dashboard")
    from hpod.dashboard.app import make_app
    from hpod.dashboard.views import Views

    with _listen(host, port) as listener, connect() as client:
        bound, port = listener.getsockname()[:2]
        address = ipaddress.ip_address(bound)
        names = {"localhost", host}
        if not address.is_loopback:
            names |= {socket.gethostname(), socket.getfqdn()}
            warnings.warn(
                "Other machines can reach this dashboard, and its traffic and token are not encrypted. "
                f"Outside a trusted network leave out --host, and use `ssh -L {port}:localhost:{port}`.",
                HpodWarning,
                stacklevel=2,
            )
        token = secrets.token_urlsafe(24)
        views = Views(client)
        config = uvicorn.Config(
            make_app(views, token, names),
            log_level="error",
            access_log=False,  # it would hold the token
            proxy_headers=False,
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=1,
        )
        shown = socket.gethostname() if address.is_unspecified else f"[{host}]" if ":" in host else host
        gc.set_threshold(50_000)  # reading 10,000 trials would otherwise set off several full collections
        threading.Thread(target=views.warm_up, daemon=True).start()
        announce(f"http://{shown}:{port}/?token={token}")
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int | None) -> socket.socket:
    ports = range(_FIRST_PORT, _FIRST_PORT + _PORTS_TRIED) if port is None else [port]
    unknown = f"--host: {host!r} is no name or address of this machine. Try 127.0.0.1, or 0.0.0.0 for all."
    try:
        family = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0][0]
    except (OSError, UnicodeError):
        raise InputError(unknown) from None
    for each in ports:
        try:
            listener = socket.create_server((host, each), family=family)
        except OSError as error:
            if error.errno == errno.EADDRNOTAVAIL:
                raise InputError(unknown) from None
            if error.errno != errno.EADDRINUSE:
                raise HpodError(
                    f"Cannot listen on port {each}: {error.strerror}. Try another --port."
                ) from None
        else:
            # Connections inherit it. Without it each small answer waits 40 ms for an acknowledgement.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    taken = f"Ports {ports[0]} to {ports[-1]} are" if port is None else f"Port {port} is"
    raise HpodError(f"{taken} in use. Choose another with --port; 0 takes any that is free.")
