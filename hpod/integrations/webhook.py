"""One HTTP POST when the experiment ends."""

from __future__ import annotations

import json
import os
import re
import time
import urllib.error
import urllib.parse
import urllib.request
from collections import Counter
from collections.abc import Mapping
from typing import Any

from hpod.model.callbacks import Callback, Trials
from hpod.model.errors import HpodError, InputError
from hpod.model.kinds import as_json

_PAUSES_S = (0.0, 0.5, 2.0)
_TIMEOUT_S = 10
_VARIABLE = re.compile(r"\$\{(\w+)\}")


class WebhookCallback(Callback):
    """`${NAME}` in the URL or a header is filled in on the driver's machine, so that no secret is stored."""

    def __init__(self, url: str, headers: Mapping[str, str] | None = None) -> None:
        if not isinstance(url, str) or not (_is_http(url) or _VARIABLE.match(url)):
            raise InputError(f"a webhook's url starts with http://, https:// or ${{NAME}}, got {url!r}.")
        if not isinstance(headers, Mapping | None):
            raise InputError(f"a webhook's headers are a mapping of names to text, got {headers!r}.")
        self._url = url
        self._headers = dict(headers or {})
        self._experiment = ""

    def setup(self, *_: Any, **info: Any) -> None:
        self._experiment = info["experiment"]
        self._request(b"")  # a missing variable is reported now, and not only at the end

    def on_experiment_end(self, trials: Trials, **info: Any) -> None:
        best = info["best"]
        state = str(info["state"])
        text = f"{self._experiment} {state}: {info['reason']}."
        body = {
            "text": text + (f" The best is trial {best.number}, with {best.score:.6g}." if best else ""),
            "experiment": self._experiment,
            "state": state,
            "reason": info["reason"],
            "trials": Counter(str(each.state) for each in trials),
            "best": best and {"number": best.number, "score": best.score, "config": as_json(best.config)},
        }
        strict = json.loads(json.dumps(body), parse_constant=lambda _: None)
        _send(self._request(json.dumps(strict).encode()))

    def _request(self, body: bytes) -> urllib.request.Request:
        if not _is_http(url := _filled(self._url)):
            raise HpodError(f"the webhook's url {self._url} does not give an http or https address")
        headers = {str(name): _filled(str(value)) for name, value in self._headers.items()}
        return urllib.request.Request(url, body, {"Content-Type": "application/json"} | headers)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Following one would drop the body, and hand the headers to another host."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def _send(request: urllib.request.Request) -> None:
    for pause_s in _PAUSES_S:
        time.sleep(pause_s)
        try:
            urllib.request.build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_S).close()
            return
        except urllib.error.HTTPError as error:
            problem = f"answered {error.code} {error.reason}"
            error.close()
            if error.code < 500 and error.code != 429:
                break
        except OSError as error:
            problem = f"was not reached: {getattr(error, 'reason', error)}"
    # The path is often the secret, so only the host is named.
    raise HpodError(f"the webhook at {urllib.parse.urlsplit(request.full_url).hostname} {problem}")


def _is_http(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def _filled(text: str) -> str:
    for name in _VARIABLE.findall(text):
        if name not in os.environ:
            raise HpodError(f"{name} is not set where the driver runs. Set it before starting the broker")
    return _VARIABLE.sub(lambda match: os.environ[match[1]], text)
