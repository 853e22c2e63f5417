"""The text of `hpod show`."""

from __future__ import annotations

import textwrap
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

from hpod.cli.tables import table_lines
from hpod.client.reading import BrokerSource
from hpod.local import wording
from hpod.model.states import FAILURES
from hpod.model.units import count, format_duration, format_size
from hpod.results import caveats
from hpod.results.trial import TrialResult, record_of

_REPORTS_SHOWN = 20


def trial_lines(name: str, trial: TrialResult, source: BrokerSource) -> Iterator[str]:
    record = record_of(trial)
    progress = record.progress
    spread = record.spread
    yield f"Trial {trial.number} of {name} is {trial.state}" + (f": {trial.reason}" if trial.reason else ".")
    metrics = [
        f"{metric}: {wording.brief(value)[:200] or 'null'}"
        + (
            f" (min {progress.low[metric]:.4g}, max {progress.high[metric]:.4g})"
            if metric in progress.low
            else ""
        )
        for metric, value in progress.last.items()
    ]
    schedule = [
        f"from step {each.step}: {wording.settings_line(each.params)}"
        + ("" if each.parent is None else f" (weights of trial {each.parent})")
        for each in record.schedule
    ]
    means = spread and ", ".join(f"{objective} {mean:.6g}" for objective, mean in spread.means.items())
    yield from wording.labelled(
        {
            "score": trial.scores and f"{wording.scores(trial)} at step {progress.score_step}",
            "mean": spread
            and f"{means} over {count(spread.runs, 'seed')}"
            + ("" if spread.deviation is None else f", deviation {spread.deviation:.3g}"),
            "not ranked": "it is discarded"
            if trial.discarded
            else not trial.feasible and "it breaks a constraint",
            "config": "\n".join(wording.config_lines(trial)),
            "schedule": "\n".join(schedule),
            "seed": str(trial.seed),
            "last": "\n".join(metrics),
            "checkpoint": record.best
            and f"step {record.best.progress.step}, {format_size(record.best.blob.size)}",
            "outputs": record.outputs and format_size(record.outputs.size),
            "weights": caveats.of_weights(record),
        }
    )
    for number, attempt in enumerate(trial.attempts, 1):
        yield ""
        yield from _attempt_lines(number, attempt)
    shown: deque[dict[str, Any]] = deque(maxlen=_REPORTS_SHOWN)
    superseded = 0
    for report, counts in source.all_reports(record):
        if counts:
            shown.append({**report.metrics, " step": report.step})
        superseded += not counts
    if shown:
        last = (
            f", the last {len(shown)} of {progress.reports} reports" if progress.reports > len(shown) else ""
        )
        yield f"\nHistory{last}:"
        yield from table_lines(
            shown, [" step", *dict.fromkeys(n for row in shown for n in row if n != " step")]
        )
    if superseded:
        yield f"Superseded by a later attempt, and shown by --json: {count(superseded, 'report')}."


def _attempt_lines(number: int, attempt: dict[str, Any]) -> Iterator[str]:
    yield f"Attempt {number}: {attempt['outcome']}" + (f": {attempt['reason']}" if attempt["reason"] else "")
    devices = f"devices {','.join(attempt['devices'])}" if attempt["devices"] else "CPU"
    used = [
        attempt["ended"] and format_duration(max(0.0, attempt["ended"] - attempt["started"])),
        attempt["cpu_seconds"] and f"{format_duration(attempt['cpu_seconds'])} of CPU time",
        attempt["peak_memory_bytes"] and f"{format_size(attempt['peak_memory_bytes'])} of memory",
        attempt["peak_gpu_bytes"] and f"{format_size(attempt['peak_gpu_bytes'])} of GPU memory",
    ]
    started = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(attempt["started"]))
    yield from wording.labelled(
        {
            "place": f"{attempt['host']}, worker {attempt['worker']}, {devices}",
            "started": f"{started}, from step {attempt['from_step']}, with code {attempt['code']}",
            "used": ", ".join(each for each in used if each),
        }
    )
    traceback = attempt["traceback"].rstrip()
    stderr = attempt["stderr"].rstrip()
    if traceback:
        yield textwrap.indent(traceback, "  ")
    if attempt["outcome"] in FAILURES and (rest := stderr.removesuffix(traceback).rstrip()):
        yield "  The end of its stderr:"
        yield textwrap.indent(rest, "    ")
