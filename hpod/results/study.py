"""Results as an Optuna study."""

from __future__ import annotations

import datetime
import json
import math
from collections.abc import Sequence
from typing import Any

import optuna

from hpod.model.kinds import SCALARS, as_json
from hpod.model.progress import finite
from hpod.model.states import TrialState
from hpod.model.trial import Trial
from hpod.results.source import Overview, Source
from hpod.search.discovery import space_of
from hpod.spec.priors import Choices, Prior, Uniform
from hpod.spec.values import identity, is_number


def make_study(overview: Overview, trials: Sequence[Trial], source: Source) -> Any:
    space = space_of(overview.settings.space, trials)
    objectives = overview.objectives
    axes = {
        name: _Axis(
            space[name].prior if name in space else None, [t.params[name] for t in trials if name in t.params]
        )
        for name in dict.fromkeys(name for trial in trials for name in trial.params)
    }
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        directions = ["maximize" if each.maximize else "minimize" for each in objectives]
        study = optuna.create_study(study_name=overview.name, directions=directions)
    finally:
        optuna.logging.set_verbosity(verbosity)
    for trial in trials:
        rankable = trial.rank(objectives) is not None
        state = _state(trial, rankable)
        scored = rankable and trial.state.ended
        reports = source.reports(trial) if len(objectives) == 1 else ()
        curve = {
            each.step: finite(each.metrics.get(objectives[0].name))
            for each in reports
            if objectives[0].name in each.metrics
        }
        frozen = optuna.trial.create_trial(
            state=state,
            values=[trial.progress.scores[each.name] for each in objectives] if scored else None,
            params={name: axes[name].convert(value) for name, value in trial.params.items()},
            distributions={name: axes[name].distribution for name in trial.params},
            intermediate_values={step: math.nan if value is None else value for step, value in curve.items()},
            user_attrs={"state": trial.state.value, "reason": trial.reason, "last": trial.progress.last},
        )
        if trial.attempts:
            frozen.datetime_start = datetime.datetime.fromtimestamp(trial.attempts[0].started)
            if trial.state.ended:
                frozen.datetime_complete = datetime.datetime.fromtimestamp(
                    trial.attempts[-1].ended or trial.updated
                )
        study.add_trial(frozen)
    return study


def _state(trial: Trial, rankable: bool) -> Any:
    states = optuna.trial.TrialState
    if not trial.state.ended:
        return states.RUNNING
    if not rankable:
        return states.FAIL
    return states.COMPLETE if trial.state is TrialState.COMPLETED else states.PRUNED


class _Axis:
    """One distribution that holds every value that a parameter had, through all updates of the space."""

    def __init__(self, prior: Prior | None, values: list[Any]) -> None:
        self._as_json = False
        kinds = optuna.distributions
        if not isinstance(prior, Choices) and all(is_number(v) and finite(v) is not None for v in values):
            ends = [*values, *((prior.low, prior.high) if isinstance(prior, Uniform) else ())]
            log = isinstance(prior, Uniform) and prior.log and min(ends) > 0
            whole = all(isinstance(each, int) for each in ends)
            kind = kinds.IntDistribution if whole else kinds.FloatDistribution
            self.distribution = kind(min(ends), max(ends), log=log)
            return
        listed = [*(prior.values if isinstance(prior, Choices) else ()), *values]
        choices = list({identity(each): each for each in listed}.values())
        # Optuna takes only scalars as choices, and cannot tell 1 from True.
        self._as_json = any(type(each) not in SCALARS for each in choices) or len(set(choices)) < len(choices)
        self.distribution = kinds.CategoricalDistribution(list(dict.fromkeys(map(self.convert, choices))))

    def convert(self, value: Any) -> Any:
        return json.dumps(as_json(value)) if self._as_json else value
