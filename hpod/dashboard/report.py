"""The dashboard's pages for one experiment, as a single file that needs no server."""

from __future__ import annotations

import base64
import hashlib
import importlib.util
import json
import math
import re
import time
import warnings
from pathlib import Path

from hpod.client.client import Client
from hpod.client.dashboard_access import client_of
from hpod.client.experiment import Experiment
from hpod.dashboard.assets import STATIC, plotly_script
from hpod.dashboard.views import Data, Views
from hpod.model.errors import HpodError, HpodWarning
from hpod.results import formats

NAME = "report.html"
_BEST = 50
_FAILED = 25
_OTHERS = 125
_LOG_BYTES = 8 << 10
_MOST_METRIC_VALUES = 200_000


def write_report(client: Client, name: str, folder: Path) -> None:
    """Without the dashboard extra it only warns, since the rest of an export is whole without it."""
    try:
        plotly = plotly_script(f"The export's {NAME}")
    except HpodError as error:
        warnings.warn(str(error), HpodWarning, stacklevel=2)
        return
    # Modules in data: URLs have no place to be relative to, so they find each other by an import map.
    modules = {
        f"hpod/{each.name}": _data_url(each.read_bytes().replace(b'from "./', b'from "hpod/'))
        for each in sorted(STATIC.glob("*.js"))
    }
    start = modules.pop("hpod/main.js")
    imports = json.dumps({"imports": modules})
    digest = base64.b64encode(hashlib.sha256(imports.encode()).digest()).decode()
    policy = f"default-src 'none'; script-src data: 'sha256-{digest}'; style-src 'unsafe-inline'; "
    policy += "img-src data: blob:"
    # With `<` escaped, no text of a user's can close the element.
    data = json.dumps(_gather(Views(client), name), separators=(",", ":")).replace("<", "\\u003c")
    head = f"""<meta http-equiv="Content-Security-Policy" content="{policy}">
<style>{(STATIC / "style.css").read_text(encoding="utf-8")}</style>
<script type="application/json" id="report">{data}</script>
<script type="importmap">{imports}</script>
<script type="module" src="{start}"></script>
<script id="plotly" async src="{_data_url(plotly.read_bytes())}"></script>"""
    page = (STATIC / "index.html").read_text(encoding="utf-8")
    with formats.replacing(folder / NAME) as draft:
        whole = re.sub(r"(?s)<!-- files -->.*<!-- end of files -->", lambda _: head, page)
        draft.write_text(whole, encoding="utf-8")


def add_to_run(experiment: Experiment, folder: Path) -> None:
    """For the copy that `hpod run` keeps. Nobody has asked for it, so it needs no extra and ends no run."""
    if importlib.util.find_spec("plotly") is None:
        return
    try:
        write_report(client_of(experiment), experiment.name, folder)
    except (HpodError, OSError) as error:
        warnings.warn(f"{folder / NAME} was not written: {error}", HpodWarning, stacklevel=2)


def _data_url(script: bytes) -> str:
    return f"data:text/javascript;charset=utf-8;base64,{base64.b64encode(script).decode()}"


def _gather(views: Views, name: str) -> Data:
    trial_count = sum(views.find(name).status(queues=False).trials.values())
    metrics = range(_MOST_METRIC_VALUES // max(1, trial_count))
    experiment = views.experiment(name, metrics=metrics, patience_s=None)
    numbers = _detailed(experiment["rows"], experiment["front"])
    details = views.trials_and_logs(name, numbers, _LOG_BYTES)
    fleet: Data = views.fleet(name) | {"supervisors": []}
    return {"written": time.time(), "experiment": experiment, "fleet": fleet, **details}


def _detailed(rows: list[Data], front: list[int]) -> list[int]:
    """The trials whose curves and logs go in, so that the file stays small enough to send."""
    ranked = sorted((each for each in rows if each["rank"]), key=lambda each: each["rank"])
    best = list(dict.fromkeys([*front, *(each["number"] for each in ranked)]))[:_BEST]
    failed = [each["number"] for each in rows if each["state"] == "failed"][:_FAILED]
    baseline = [each["number"] for each in rows if each.get("baseline")][:_FAILED]
    chosen = {*best, *failed, *baseline}
    rest = [each["number"] for each in rows if each["number"] not in chosen]
    room = _BEST + _FAILED + _OTHERS - len(chosen)
    return sorted([*chosen, *rest[:: math.ceil(len(rest) / room) or 1]])
