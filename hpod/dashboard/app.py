"""The routes. Only `/` is public: those under `/api` and `/static` serve this version's page alone."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from hpod.client.reading import DeletedError, OutputCursor
from hpod.dashboard.assets import STATIC, plotly_script
from hpod.dashboard.guard import Guard
from hpod.dashboard.views import Data, Views
from hpod.model import archive
from hpod.model.errors import BrokerAwayError, BrokerError, HpodError, InputError
from hpod.results.trial import checkpoint_of

_MOST_LINES = 100
_FAILURES: dict[type[HpodError], tuple[int, str]] = {
    BrokerAwayError: (503, "away"),
    BrokerError: (403, "refused"),
    DeletedError: (404, "missing"),
    InputError: (404, "missing"),
    HpodError: (409, "failed"),
}


class _QueryError(Exception):
    pass


def make_app(views: Views, token: str, names: Collection[str]) -> Starlette:
    plotly = plotly_script("The dashboard").read_bytes()

    async def library(_: Request) -> Response:
        # In one piece: read in chunks, it would wait at each for a thread that is decoding trials.
        return Response(plotly, media_type="text/javascript", headers={"Cache-Control": "max-age=3600"})

    def data(path: str, answer: Callable[[Request], Data]) -> Route:
        return Route(f"/api/{path}", lambda request: _json(answer(request)))

    def experiment(request: Request) -> Data:
        asked = request.query_params.get("metrics", "").split(",")
        metrics = {_whole(each, "metrics") for each in asked if each}
        return views.experiment(_text(request, "name"), request.query_params.get("mark", ""), metrics)

    def curves(request: Request) -> Data:
        numbers = [_whole(each, "trials") for each in _text(request, "trials").split(",")[:_MOST_LINES]]
        return views.curves(_text(request, "name"), _text(request, "metric"), numbers)

    def log(request: Request) -> Data:
        attempt, offset, fresh = (_number(request, each) for each in ("attempt", "offset", "at_line_start"))
        cursor = OutputCursor(attempt, offset, bool(fresh))
        return views.log(_text(request, "name"), _number(request, "trial"), cursor)

    def unpack(request: Request) -> tuple[str, Path]:
        """An archive's name and its folder. A worker says where an archive lies, and could name any file."""
        trial = views.find(_text(request, "name")).trial(_number(request, "trial"))
        part = "files" if _text(request, "part") == "files" else "checkpoint"
        try:
            folder = trial.files() if part == "files" else checkpoint_of(trial, None)
        except OSError as error:
            raise HpodError(f"The dashboard could not unpack the {part} on its machine: {error}") from None
        return f"trial-{trial.number}-{part}", folder

    def download(request: Request) -> Response:
        name, folder = unpack(request)
        return StreamingResponse(
            archive.stream((f"{name}/{inside}", path) for inside, path in archive.files_under(folder)),
            media_type="application/x-tar",
            headers={"Content-Disposition": f'attachment; filename="{name}.tar"'},
        )

    def control(request: Request) -> Response:
        found = views.find(_text(request, "name"))
        action = _text(request, "action")
        if found.id != _text(request, "id"):
            raise HpodError(f"The name {found.name} now belongs to another experiment, so nothing was done.")
        numbers = [_number(request, "trial")] if "trial" in request.query_params else []
        actions: dict[str, Callable[[], object]] = {
            "pause": found.pause,
            "resume": found.resume,
            "cancel": found.cancel,
            "retry": lambda: found.retry(*numbers),
        }
        if action not in actions:
            raise _QueryError(f"`action` must be one of {', '.join(actions)}.")
        actions[action]()
        return _json({})

    routes = [
        Route("/", lambda _: FileResponse(STATIC / "index.html")),
        Route("/static/plotly.min.js", library),
        Mount("/static", StaticFiles(directory=STATIC)),
        data("experiments", lambda _: views.experiments()),
        data("experiment", experiment),
        data("curves", curves),
        data("trial", lambda request: views.trial(_text(request, "name"), _number(request, "trial"))),
        data("log", log),
        data("fleet", lambda request: views.fleet(request.query_params.get("name"))),
        # A browser tells a page nothing of a download that fails, so the page asks for this first.
        data("unpack", lambda request: {"name": unpack(request)[0]}),
        Route("/api/download", download),
        Route("/api/control", control, methods=["POST"]),
    ]
    return Starlette(
        routes=routes,
        middleware=[Middleware(Guard, token=token, names=names)],
        exception_handlers={HpodError: _failure, _QueryError: _failure},
    )


def _json(value: Any, status: int = 200) -> Response:
    return Response(json.dumps(value, separators=(",", ":")), status, media_type="application/json")


def _failure(_: Request, error: Exception) -> Response:
    status, kind = next(
        (how for cause, how in _FAILURES.items() if isinstance(error, cause)), (400, "failed")
    )
    return _json({"kind": kind, "message": str(error)}, status)


def _text(request: Request, name: str) -> str:
    if name not in request.query_params:
        raise _QueryError(f"The request lacks `{name}`.")
    return request.query_params[name]


def _number(request: Request, name: str) -> int:
    return _whole(_text(request, name), name)


def _whole(text: str, name: str) -> int:
    if not (text.isdecimal() and len(text) <= 15):
        raise _QueryError(f"`{name}` must be a whole number, got {text[:40]!r}.")
    return int(text)
