"""How many trials to run at once on a shared device. It has no I/O and no clock.

Only a change in their number tells anything. So the limit goes by turns to the most and to the fewest trials
that may well be best, and stays at each until it is measured. As the evidence grows, the two meet.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass

from hpod.devices.saturation import MOST_TRIALS, Belief
from hpod.devices.step_meter import StepMeter

PATIENCE_S = 10.0  # for the first trial's steps, before a second joins it unmeasured
# Quantiles of the belief about the best number.
_SURELY = 0.15
_SURELY_IF_BUSY = 0.03
_FEWEST = 0.35
_MOST = 0.75
_CLOSE = 1.3  # the search is over when those two are within this factor
_NEW_SHARE = 0.015  # of the samples must be new to be worth a decision
_MOST_NEW = 40
_MOST_BETWEEN_FINDINGS = 2000  # samples


@dataclass(frozen=True)
class Finding:
    trials: int
    speedup: float  # their combined steps a second, over those of one trial
    at_ceiling: bool  # more might be faster

    def is_like(self, other: Finding) -> bool:
        is_same = (self.trials, self.at_ceiling) == (other.trials, other.at_ceiling)
        return is_same and math.isclose(self.speedup, other.speedup, rel_tol=0.15)


@dataclass
class _Stay:
    """The time at one limit."""

    filler: Hashable = None  # the trial that brought the device up to it
    reached: float = math.inf  # from when so many trials have been training
    samples: int = 0  # that were taken mostly after that


class Packing:
    """Tell it of the starts, steps and ends of a device's trials, call `decide` often, and keep to `limit`.

    It never asks for a trial to be ended: a lower limit takes effect as trials end by themselves.
    """

    def __init__(self) -> None:
        self.finding: Finding | None = None
        self._wanted = 1
        self._ceiling = MOST_TRIALS
        self._meter = StepMeter()
        self._began = math.inf
        self._stay = _Stay()
        self._rising = False
        self._measured: set[int] = set()  # limits
        self._weighed = 0  # the samples at the last decision
        self._found_at = 0  # and at the last finding

    @property
    def limit(self) -> int:
        return min(self._wanted, self._ceiling)

    def start(self, trial: Hashable, experiment: Hashable, now: float) -> None:
        self._meter.start(trial, experiment, now)
        self._began = min(self._began, now)
        if len(self._meter) > self.limit:  # it was placed under an earlier limit, or by other rules
            self._stay = _Stay()
        elif self._stay.reached == math.inf and len(self._meter) == self.limit:
            self._stay = _Stay(trial, self._meter.training_from(trial))

    def step(self, trial: Hashable, now: float) -> None:
        self._count(self._meter.step(trial, now), now)

    def end(self, trial: Hashable, now: float, finished: bool) -> None:
        """`finished`: it has not failed or been interrupted."""
        self._count(self._meter.end(trial, now, finished), now)
        self._note_level(now)

    def forget(self, now: float) -> None:
        """Other kinds of trial follow. The search begins anew, from those that are running."""
        self._meter.forget()
        self.finding = None
        self._wanted = max(1, len(self._meter))
        self._began = now if len(self._meter) else math.inf
        self._measured.clear()
        self._weighed = 0
        self._stay = _Stay()
        self._note_level(now)

    def decide(self, now: float, ceiling: int = MOST_TRIALS, looks_busy: bool = False) -> None:
        """`ceiling`: no more trials fit. `looks_busy`: by the driver, the device is hardly ever idle."""
        before = self.limit
        self._ceiling = ceiling
        samples = self._meter.samples
        enough = min(_NEW_SHARE * samples, _MOST_NEW)
        if not samples:
            if now - self._began >= PATIENCE_S:
                self._wanted = max(self._wanted, 2)
        elif self._stay.samples >= max(before / 2, enough) and not self._meter.is_starting(self._stay.filler):
            self._measured.add(before)
            self._stay.samples = 0
            self._weigh(looks_busy, turn=True)
        elif samples - self._weighed > max(before, enough):
            self._weigh(looks_busy, turn=False)
        if self.limit != before:
            self._stay = _Stay()
            self._note_level(now)

    def _weigh(self, looks_busy: bool, turn: bool) -> None:
        self._weighed = self._meter.samples
        if not self._measured:
            return
        belief = Belief(self._meter.times, self._meter.training_share)
        fewest = belief.best(_FEWEST)
        likely = belief.best(0.5)
        possible = belief.best(_MOST)
        highest = max(self._measured)
        surely = min(highest, belief.best(_SURELY_IF_BUSY if looks_busy else _SURELY))
        most = min(possible, _one_stride_from(surely))
        # One number has nothing to be compared with, and fewer trials can be had only when one ends.
        if len(self._measured) == 1 and not (looks_busy and highest > 1):
            most = max(most, highest + 1)
        is_untried = min(most, self._ceiling) > highest
        if turn or is_untried:
            self._rising = is_untried or not self._rising
        if self._rising:
            self._wanted = most
        elif fewest < most or most == possible:
            self._wanted = fewest
        else:  # the stride holds it back, and staying at one number would teach nothing
            self._wanted = surely
        self._conclude(belief, fewest, likely, possible)

    def _conclude(self, belief: Belief, fewest: int, likely: int, possible: int) -> None:
        at_ceiling = fewest >= self._ceiling and (possible > self._ceiling or self._ceiling == MOST_TRIALS)
        trials = min(likely, self._ceiling)
        is_close = possible <= max(_CLOSE * fewest, fewest + 1) and len(self._measured) > 1
        # A search that began with a crowd has to come down to a number before it can speak of it.
        is_measured = min(self._measured) <= min(fewest, trials) and trials <= max(self._measured)
        if not (at_ceiling or is_close) or not is_measured:
            return
        said = self.finding
        samples = self._meter.samples
        # The user is told of each finding, so a new one needs as much evidence again.
        is_due = samples - self._found_at >= min(self._found_at, _MOST_BETWEEN_FINDINGS)
        if said and not is_due and said.trials <= self._ceiling:
            return
        found = Finding(trials, belief.speedup(trials), at_ceiling)
        self._found_at = samples
        if not (said and found.is_like(said)):
            self.finding = found

    def _count(self, sampled_since: float | None, now: float) -> None:
        if sampled_since is not None and (sampled_since + now) / 2 >= self._stay.reached:
            self._stay.samples += 1

    def _note_level(self, now: float) -> None:
        """On the way down, the limit is reached when enough trials have ended."""
        if self._stay.reached == math.inf and len(self._meter) == self.limit:
            self._stay.reached = now


def _one_stride_from(trials: int) -> int:
    """Trials too many stay until they end, so the strides shorten."""
    return min(2 * trials, max(8, math.ceil(1.25 * trials)))
