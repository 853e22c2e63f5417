"""Whether more trials are likely to find a better score."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Collection, Sequence

from hpod.model.progress import Objective
from hpod.results.explaining.sample import Point, worth_of_tuning
from hpod.spec.space import Space

UNLIKELY = "unlikely"
POSSIBLE = "possible"
#: Of the worth of tuning. A smaller gain counts as none.
NEGLIGIBLE = 0.05
_FEWEST_TRIALS = 20
_LEVEL_LEADERS = 8
_NO_HELP = "More trials in this space are unlikely to help"

#: The verdict, which is None where there is none, and a sentence.
Outlook = tuple[str | None, str]


def outlook(
    points: Sequence[Point], space: Space, objectives: Sequence[Objective], front: Collection[int]
) -> Outlook:
    """`front` has the numbers of the trials on it, if there are several objectives."""
    if _fill(points, space):
        return UNLIKELY, "More trials will not help: every point of the space has been tried."
    if len(points) < _FEWEST_TRIALS:
        return None, "There are too few trials to tell whether more would help."
    spent = list(itertools.accumulate(each.steps for each in points))
    half = bisect.bisect_left(spent, spent[-1] / 2) + 1
    if len(objectives) == 1:
        return _of_best(points, half, objectives[0])
    if late := sum(each.number in front for each in points[half:]):
        return POSSIBLE, f"More trials may help: the second half of the search added {late} to the front."
    return UNLIKELY, f"{_NO_HELP}: the second half of the search added nothing to the front."


def _fill(points: Sequence[Point], space: Space) -> bool:
    if space.size is None or space.size > len(points):
        return False
    return len({space.key(each.params) for each in points if space.contains(each.params)}) == space.size


def _of_best(points: Sequence[Point], half: int, objective: Objective) -> Outlook:
    """A search has run its course when it gains no more, and keeps coming back to the same score."""
    negligible = NEGLIGIBLE * worth_of_tuning(points)
    seen = [math.inf if each.doubt else each.loss for each in points]
    best = min(seen)
    if best == math.inf or not negligible:
        return None, ""
    gain = min(seen[:half]) - best
    level = sum(each <= best + negligible for each in seen)
    if gain > negligible:
        amount = f" by {gain:.2g}" if gain < math.inf else ""
        return (
            POSSIBLE,
            f"More trials may help: the second half of the search improved {objective.name}{amount}.",
        )
    near = f"within {negligible:.2g} of the best"
    if level < _LEVEL_LEADERS:
        others = "no other trial is" if level == 1 else f"only {level} trials are"
        return POSSIBLE, f"More trials may help: the search has not settled, as {others} {near}."
    return (
        UNLIKELY,
        f"{_NO_HELP}: the first half of the search came {near}, and {level} trials are that close.",
    )
