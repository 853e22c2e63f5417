"""Lets in only requests that know the token, name this server as their Host and come from its own page."""

from __future__ import annotations

import ipaddress
import secrets
from collections.abc import Collection
from urllib.parse import SplitResult, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    # Plotly writes style elements, and makes a PNG from a blob. No script runs but the server's own files.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "connect-src 'self'; img-src data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str, names: Collection[str]) -> None:
        """`names` may be the Host. So may any IP address: only a name can be rebound by its owner."""
        self._app = app
        self._token = token
        self._names = {each.lower() for each in names}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        headers = dict(_HEADERS)
        answer = self._app
        host = _parsed(request.headers.get("host", ""))
        if host is None or not self._is_ours(host.hostname or ""):
            text = "This dashboard is not served under that name. Use the address that it printed."
            answer = PlainTextResponse(text, 403)
        elif _is_from_elsewhere(request):
            answer = PlainTextResponse("This request did not come from the dashboard's own page.", 403)
        else:
            # Cookies ignore the port, so two dashboards on one host need two names.
            cookie = f"hpod-{host.port}"
            if self._is_token(request.query_params.get("token", "")):
                headers["Set-Cookie"] = f"{cookie}={self._token}; HttpOnly; SameSite=Lax; Path=/"
            elif not self._is_token(request.cookies.get(cookie, "")):
                text = "Open the whole address that `hpod dashboard` printed. Its token is new at each start."
                answer = PlainTextResponse(text, 401)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                sent = MutableHeaders(scope=message)
                sent.update(headers)
                sent.setdefault("Cache-Control", "no-store")
            await send(message)

        await answer(scope, receive, send_with_headers)

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(errors="replace"), self._token.encode())

    def _is_ours(self, name: str) -> bool:
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return name in self._names
        return True


def _parsed(host: str) -> SplitResult | None:
    try:
        parts = urlsplit(f"//{host}")
        _ = parts.port
    except ValueError:
        return None
    return parts if parts.netloc == host and "@" not in host else None


def _is_from_elsewhere(request: Request) -> bool:
    """A link from another site may open the page, and nothing more."""
    origin = request.headers.get("origin")
    host = request.headers["host"]
    if origin is not None:
        return origin not in (f"http://{host}", f"https://{host}")
    if request.method not in ("GET", "HEAD"):
        return True
    return request.scope["path"] != "/" and request.headers.get("sec-fetch-site", "").endswith("-site")
