"""Whether the scores of two configurations over several seeds differ by more than noise."""

from __future__ import annotations

import math

from hpod.model.trial import Spread


def student_quantile(degrees: float) -> float:
    """The multiple of the standard error that gives a 95% interval."""
    from scipy.special import stdtrit

    return float(stdtrit(degrees, 0.975))


def differ(one: Spread, other: Spread, name: str, luck: float = 0.0) -> bool:
    """Welch's test at 5%. `luck` is how far `one` is flattered for being picked, in its standard errors."""
    if one.deviation is None or other.deviation is None:
        return False
    gap = abs(one.means[name] - other.means[name])
    first = one.deviation / math.sqrt(one.runs)
    second = other.deviation / math.sqrt(other.runs)
    error = math.hypot(first, second)  # a seed that diverged gives a deviation too large to square
    if error == 0:
        return gap > 0
    share = (first / error) ** 2
    degrees = 1 / (share**2 / (one.runs - 1) + (1 - share) ** 2 / (other.runs - 1))
    return gap - luck * first > student_quantile(degrees) * error


def doubts(spread: Spread) -> list[str]:
    """What makes a mean over seeds say less than it seems to."""
    found = []
    if spread.failed:
        share = f"{spread.failed} of its {spread.seeds} seeds"
        found.append(f"{share} failed or diverged, and the mean leaves that out.")
    if is_constant(spread):
        found.append(
            "All its seeds gave the same score, so they say nothing of noise. If the code sets a seed of its "
            "own, have it use the trial's: `trial.seed`, or {trial.seed} in a command."
        )
    return found


def is_constant(spread: Spread) -> bool:
    return spread.deviation == 0
