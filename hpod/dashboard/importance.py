"""How much of the trials' ranking each parameter explains by itself."""

from __future__ import annotations

import bisect
import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from typing import Any

from hpod.dashboard.rows import cell
from hpod.model.progress import Objective
from hpod.model.trial import Trial
from hpod.spec.priors import Choices
from hpod.spec.space import Space

FEWEST_TRIALS = 8
_MOST_TRIALS = 2000
_MOST_BINS = 10


def importances(trials: Collection[Trial], space: Space, objective: Objective) -> dict[str, Any]:
    """Omega squared of the scores' ranks, which one diverged trial cannot dominate."""
    name = objective.name
    ended = [each for each in trials if each.state.ended and not (each.discarded or each.confirming)]
    scored = [each for each in ended if name in each.progress.scores]
    scored = scored[:: math.ceil(len(scored) / _MOST_TRIALS) or 1]
    shares = []
    if len(scored) >= FEWEST_TRIALS:
        ranks = _ranks([each.progress.scores[name] for each in scored])
        for parameter in space.parameters:
            active = [index for index, each in enumerate(scored) if parameter.name in each.params]
            values = [cell(scored[index].params[parameter.name]) for index in active]
            groups = _groups(values, isinstance(parameter.prior, Choices))
            share = _explained(groups, [ranks[index] for index in active], _squares(ranks))
            shares.append((parameter.name, share))
    return {"trials": len(scored), "needed": FEWEST_TRIALS, "shares": sorted(shares, key=lambda p: -p[1])}


def _ranks(values: Sequence[float]) -> list[float]:
    ordered = sorted(values)
    return [(bisect.bisect_left(ordered, each) + bisect.bisect_right(ordered, each)) / 2 for each in values]


def _groups(values: Sequence[float | str], listed: bool) -> Sequence[Hashable]:
    numbers = [each for each in values if not isinstance(each, str)]
    bins = max(3, min(_MOST_BINS, math.isqrt(len(values) // 2)))
    if len(numbers) < len(values) or len(set(numbers)) <= (_MOST_BINS if listed else bins):
        return values
    return [int(rank / len(values) * bins) for rank in _ranks(numbers)]


def _squares(values: Sequence[float]) -> float:
    mean = sum(values) / max(1, len(values))
    return sum((each - mean) ** 2 for each in values)


def _explained(groups: Sequence[Hashable], ranks: Sequence[float], total: float) -> float:
    members: dict[Hashable, list[float]] = defaultdict(list)
    for group, rank in zip(groups, ranks, strict=True):
        members[group].append(rank)
    if not total or not 1 < len(members) < len(ranks):
        return 0.0
    within = sum(map(_squares, members.values()))
    noise = within / (len(ranks) - len(members))
    return max(0.0, (_squares(ranks) - within - (len(members) - 1) * noise) / (total + noise))
