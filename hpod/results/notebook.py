"""Results as a notebook shows them."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from typing import Any

from hpod.model.kinds import as_json
from hpod.model.units import count
from hpod.results import ranking, table
from hpod.results.source import Overview
from hpod.results.trial import TrialResult, record_of

_ROWS = 10
_COLUMNS = 16
_LONGEST_CELL = 80


def summary(trials: Sequence[TrialResult], overview: Overview, lines: Iterable[str]) -> str:
    """HTML with the explanation's `lines`, and a table of the leaders and the baseline."""
    objectives = overview.objectives
    is_single = len(objectives) == 1
    leaders = (ranking.ranked if is_single else ranking.pareto)(trials, objectives)[:_ROWS]
    baseline = [each for each in trials if record_of(each).baseline][:1]
    shown = leaders + [each for each in baseline if each not in leaders]
    head = (
        f"<p><b>{html.escape(overview.name)}</b> is {overview.state}, with {count(len(trials), 'trial')}.</p>"
    )
    findings = f"<ul>{_each('li', lines)}</ul>"
    # Users' dollar signs are not formulas.
    classes = "tex2jax_ignore mathjax_ignore"
    return f'<div class="{classes}">{head}{findings}{_table(shown, overview) if shown else ""}</div>'


def _table(trials: Sequence[TrialResult], overview: Overview) -> str:
    columns = table.Columns(overview)
    rows = [columns.row(each) for each in trials]
    for trial, row in zip(trials, rows, strict=True):
        row["state"] += " (baseline)" * record_of(trial).baseline
    filled = (name for name in columns.usual() if any(row.get(name) not in (None, "") for row in rows))
    names = list(filled)[:_COLUMNS]
    body = "".join(f"<tr>{_each('td', (_cell(row.get(name)) for name in names))}</tr>" for row in rows)
    return f"<table><thead><tr>{_each('th', names)}</tr></thead><tbody>{body}</tbody></table>"


def _cell(value: Any) -> str:
    text = "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(as_json(value))
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"


def _each(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{html.escape(each)}</{tag}>" for each in texts)
