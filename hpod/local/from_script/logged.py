"""Finding the metrics in what a script has logged or reported."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from hpod.local.from_script import metric_names
from hpod.local.from_script.metric_names import Kind, Meaning
from hpod.local.from_script.series import Series
from hpod.runtime.startup.hpod_listen import ROW, SUMMARY

_UNKNOWN = Meaning("", Kind.VAGUE, False, None, False, False, 0, True)
_PLACEHOLDER = "hp_metric"  # Lightning's, which is -1 unless the script logs it


@dataclass(frozen=True)
class Row:
    """One call."""

    library: str | None  # as `listen` names it; None for `hpod.report`
    metrics: dict[str, float]
    step: int | None = None
    source: str = ""  # the run, or the writer's folder
    kind: str = ROW


def logged_series(rows: Sequence[Row]) -> list[Series]:
    sources: dict[str, set[str]] = {}
    for row in rows:
        for name in row.metrics if row.library == "tensorboard" else ():
            sources.setdefault(name, set()).add(row.source)
    found: dict[tuple[str | None, str], Series | None] = {}
    in_steps = {tag for row in rows if row.kind != SUMMARY for tag in row.metrics}
    for row in rows:
        for tag, value in row.metrics.items():
            if row.kind == SUMMARY and tag in in_steps:
                continue
            # Writers for training and validation often share their tags.
            is_shared = row.library == "tensorboard" and len(sources[tag]) > 1
            name = f"{row.source}/{tag}" if is_shared and metric_names.split_of(row.source.lower()) else tag
            if (row.library, name) not in found:
                found[row.library, name] = _series(name, row.library)
            if series := found[row.library, name]:
                series.values.append(value)
                series.steps += [] if row.step is None else [row.step]
    return [each for each in found.values() if each]


def _series(name: str, library: str | None) -> Series | None:
    """What is reported to hpod is meant as a metric, whatever its name."""
    meaning = metric_names.meaning(name) or (None if library else _UNKNOWN)
    if meaning is None or name == _PLACEHOLDER:
        return None
    is_partial = not {"batch", "step", "iter", "fold", "class"}.isdisjoint(metric_names.words(name))
    return Series(name, meaning, meaning.split, is_partial=is_partial, listen=library)
