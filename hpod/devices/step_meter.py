"""Timing the steps of one device's trials, together with how many were training meanwhile."""

from __future__ import annotations

import collections
import itertools
import math
import statistics
from collections.abc import Hashable
from dataclasses import dataclass, field

from hpod.devices.saturation import StepTimes

_SAMPLE_S = 0.03  # quicker steps are timed several at once
# A trial's later samples at one load are ever longer, so that a long trial does not outvote the rest.
_SAMPLE_GROWTH = 1.5
_TRIALS_WEIGHED = 150
_TRIALS_KEPT = 1000  # to tell the load during a long sample
_RECENT = 50


@dataclass
class _Trial:
    experiment: Hashable
    started: float
    ended: float = math.inf
    first_step: float = math.inf
    start_up_s: float | None = None  # known from its second step on
    sampled: float | None = None  # the step at which the open sample began
    steps: int = 0  # since then
    samples: collections.Counter[int] = field(default_factory=collections.Counter)  # by the trials running


class StepMeter:
    """Times are in seconds on any one clock."""

    def __init__(self) -> None:
        self.samples = 0  # so far
        self._running: dict[Hashable, _Trial] = {}
        self._ended: collections.deque[_Trial] = collections.deque(maxlen=_TRIALS_KEPT)  # the latest first
        self._times: dict[Hashable, StepTimes] = {}  # the one with the latest sample last
        self._start_ups: dict[Hashable, collections.deque[float]] = {}  # by experiment

    def __len__(self) -> int:
        return len(self._running)

    @property
    def times(self) -> list[StepTimes]:
        return list(self._times.values())

    @property
    def training_share(self) -> float:
        """Of a trial's time. In the rest it starts up."""
        recent = [each for each in itertools.islice(self._ended, _RECENT) if each.samples]
        training_s = sum(each.ended - self._training_from(each) for each in recent)
        return training_s / sum(each.ended - each.started for each in recent) if training_s else 1.0

    def is_starting(self, trial: Hashable) -> bool:
        return trial in self._running and self._running[trial].sampled is None

    def training_from(self, trial: Hashable) -> float:
        return self._training_from(self._running[trial])

    def forget(self) -> None:
        """Drop the samples."""
        self.samples = 0
        self._times.clear()
        for timed in (*self._running.values(), *self._ended):
            timed.samples.clear()
        experiments = {timed.experiment for timed in self._running.values()}
        self._start_ups = {key: each for key, each in self._start_ups.items() if key in experiments}

    def start(self, trial: Hashable, experiment: Hashable, now: float) -> None:
        self._running[trial] = _Trial(experiment, now)

    def step(self, trial: Hashable, now: float) -> float | None:
        """If this completes a sample, returns when that began."""
        timed = self._running[trial]
        since = timed.sampled
        if since is None:
            timed.first_step = timed.sampled = now
            return None
        timed.steps += 1
        if now - since < _SAMPLE_S * _SAMPLE_GROWTH ** timed.samples[len(self)]:
            return None
        self._sample_steps(trial, since, now)
        return since

    def end(self, trial: Hashable, now: float, finished: bool) -> float | None:
        """As `step`. A trial with no sample yet is timed as a whole, if it has `finished` its work."""
        timed = self._running[trial]
        since = self._training_from(timed)
        is_sample = finished and timed.start_up_s is None and since < now
        if is_sample:
            self._sample(trial, (timed.experiment, "whole"), since, now, timed.steps + 1)
        timed.ended = now
        self._ended.appendleft(self._running.pop(trial))
        return since if is_sample else None

    def _sample_steps(self, trial: Hashable, since: float, now: float) -> None:
        timed = self._running[trial]
        if timed.start_up_s is None:
            timed.start_up_s = max(0, timed.first_step - timed.started - (now - since) / timed.steps)
            recent = self._start_ups.setdefault(timed.experiment, collections.deque(maxlen=_RECENT))
            recent.append(timed.start_up_s)
        self._sample(trial, timed.experiment, since, now, timed.steps)
        timed.sampled = now
        timed.steps = 0

    def _sample(self, trial: Hashable, kind: Hashable, since: float, now: float, steps: int) -> None:
        self._times[trial] = self._times.pop(trial) if trial in self._times else StepTimes(kind)
        self._times[trial].add(steps, self._seconds_by_load(since, now))
        if len(self._times) > _TRIALS_WEIGHED:
            del self._times[next(iter(self._times))]
        self._running[trial].samples[len(self)] += 1
        self.samples += 1

    def _seconds_by_load(self, since: float, now: float) -> dict[int, float]:
        changes = []
        overlapping = itertools.takewhile(lambda each: each.ended > since, self._ended)
        for each in (*self._running.values(), *overlapping):
            began = max(since, self._training_from(each))
            ended = min(now, each.ended)
            if began < ended:
                changes += [(began, 1), (ended, -1)]
        seconds: dict[int, float] = collections.defaultdict(float)
        load = 0
        for (time, change), (following, _) in itertools.pairwise(sorted(changes)):
            load += change
            if following > time:
                seconds[load] += following - time
        return seconds

    def _training_from(self, trial: _Trial) -> float:
        """Until then it loads its data and libraries, and leaves the device to the others."""
        if trial.start_up_s is not None:
            return trial.started + trial.start_up_s
        usual_s = statistics.median(self._start_ups.get(trial.experiment) or [0.0])
        return min(trial.started + usual_s, trial.first_step)
