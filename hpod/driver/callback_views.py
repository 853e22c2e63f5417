"""Trials and results in the form that callbacks are given."""

from __future__ import annotations

import copy
import datetime
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hpod.model.callbacks import CallbackTrial
from hpod.model.names import build_config, flatten, nest
from hpod.model.states import TrialState
from hpod.model.trial import Attempt, Trial, tag
from hpod.spec.settings import Settings


@dataclass(frozen=True)
class Glimpse:
    """What is needed of a trial, copied before the loop changes it."""

    number: int
    params: dict[str, Any]
    state: TrialState
    reason: str
    step: int
    score: float | None
    last: dict[str, Any]
    attempts: int
    attempt: Attempt | None
    earlier_seconds: float

    @classmethod
    def of(cls, trial: Trial, settings: Settings) -> Glimpse:
        progress = trial.progress
        earlier = trial.attempts[:-1]
        return cls(
            trial.number,
            trial.params,
            trial.state,
            trial.reason,
            progress.step,
            (trial.spread.means if trial.spread else progress.scores).get(settings.objectives[0].name),
            dict(progress.last),
            len(trial.attempts),
            copy.copy(trial.attempts[-1]) if trial.attempts else None,
            sum(max(0.0, each.ended - each.started) for each in earlier if each.ended is not None),
        )

    def show(self, trial: CallbackTrial, settings: Settings) -> None:
        if not trial.tag or trial.params != self.params:
            trial.params = copy.deepcopy(self.params)
            trial.config = build_config(settings.config, trial.params)
            trial.tag = tag(self.number, self.params)
        trial.trial_id = f"{self.number:05d}"
        trial.state = self.state
        trial.reason = self.reason
        trial.attempt = self.attempts
        trial.step = self.step
        trial.score = self.score
        trial.traceback = self.attempt.traceback if self.attempt else ""
        trial.last_result = trial.last_result or ResultDict(nest(self.last, "/"))

    def result(self, trial: CallbackTrial, event: Mapping[str, Any], previous_time: float) -> ResultDict:
        """The metrics beside the keys that Ray Tune fills in. A metric of the same name wins."""
        assert self.attempt is not None
        time = event["time"]
        started = self.attempt.started
        filled = {
            "trial_id": trial.trial_id,
            "experiment_tag": trial.tag,
            "training_iteration": event["index"],
            "step": event["step"],
            "done": event["final"],
            "timestamp": int(time),
            "date": datetime.datetime.fromtimestamp(time).strftime("%Y-%m-%d_%H-%M-%S"),
            "time_this_iter_s": max(0.0, time - max(previous_time, started)),
            "time_total_s": self.earlier_seconds + max(0.0, time - started),
            "hostname": self.attempt.host,
            "pid": self.attempt.pid,
            "config": trial.config,
        }
        return ResultDict(filled | nest(event["metrics"], "/"))


class ResultDict(dict[str, Any]):
    """Nested, yet `result["val/loss"]` works too: which of the two forms was reported is not recorded."""

    def __missing__(self, name: str) -> Any:
        return flatten(self, "/")[name]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in flatten(self, "/")

    def get(self, name: str, default: Any = None, /) -> Any:
        return self[name] if name in self else default  # noqa: SIM401
