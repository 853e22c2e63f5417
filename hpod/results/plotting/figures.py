"""`hpod plot` and `Results.plot`. matplotlib loads once the request is known to be sound."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hpod.model.errors import InputError, did_you_mean, import_extra
from hpod.model.progress import Objective
from hpod.model.trial import Trial
from hpod.results.formats import replacing
from hpod.results.source import Overview, Source

KINDS = ("progress", "curves", "front", "importance", "parameters")
_SUFFIXES = (".pdf", ".svg", ".png")
_MOST_PANELS = 9  # of a figure of all kinds


def check_request(kind: str | None, output: Path | None) -> None:
    if kind is not None and kind not in KINDS:
        is_file = str(kind).lower().endswith(_SUFFIXES)
        advice = " Give a file as output=." if is_file else did_you_mean(str(kind), KINDS)
        raise InputError(f"{kind} is no kind of figure. There are {', '.join(KINDS)}.{advice}")
    if output and output.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{output}: the ending chooses the format. Use one of {', '.join(_SUFFIXES)}.")
    if output and output.is_dir():
        raise InputError(f"{output} is a folder. Name a file.")
    import_extra("matplotlib", "matplotlib", "A figure")


def plot(
    trials: Sequence[Trial], overview: Overview, source: Source, kind: str | None, objective: str | None
) -> Any:
    from hpod.results.plotting.panels import NothingToDrawError, Panels
    from hpod.results.plotting.paper import lay_out

    shown = _objective(overview, objective)
    if not any(shown.name in each.progress.scores and not each.discarded for each in trials):
        raise InputError(f"{overview.name} has nothing to draw: no trial has reported a finite {shown.name}.")
    panels = Panels(trials, overview, source, shown)
    if kind is not None:
        try:
            return lay_out(getattr(panels, kind)())
        except NothingToDrawError as error:
            raise InputError(f"{overview.name} has no figure of the kind {kind}: {error}") from None
    chosen = []
    for each in KINDS:
        with contextlib.suppress(NothingToDrawError):
            chosen += getattr(panels, each)()
    return lay_out(chosen[:_MOST_PANELS])


def save(figure: Any, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower())


def _objective(overview: Overview, name: str | None) -> Objective:
    by_name = {each.name: each for each in overview.objectives}
    if name is not None and name not in by_name:
        raise InputError(f"{name} is no objective of {overview.name}, which has {', '.join(by_name)}.")
    return by_name[name] if name else overview.objectives[0]
