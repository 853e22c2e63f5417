"""A user's own configuration for a search that is under way."""

from __future__ import annotations

import random
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from hpod.client.status import Status
from hpod.model.errors import HpodError, HpodWarning, InputError, did_you_mean
from hpod.model.states import ExperimentState
from hpod.model.trial import Trial
from hpod.spec import loading
from hpod.spec.plain import plain
from hpod.spec.settings import Settings

_DRAWS = 1000


def refuse_if_over(status: Status, settings: Settings) -> None:
    """A hunch may reopen a completed search, but a spent budget would cancel it before it ran."""
    name = status.name
    if status.settled and status.state is not ExperimentState.COMPLETED:
        raise HpodError(
            f"{name} is {status.state} ({status.reason.rstrip('.')}), so it takes no new trial. "
            f"`hpod rerun {name} TRIAL --set KEY=VALUE` tries values outside it."
        )
    objective = settings.objectives[0]
    best = objective.loss(status.best.score if status.best else None)
    for key, is_spent in {
        "time_budget": settings.time_budget_s is not None and status.seconds >= settings.time_budget_s,
        "step_budget": settings.step_budget is not None and status.steps >= settings.step_budget,
        "target": settings.target is not None and best <= objective.loss(settings.target),
    }.items():
        if is_spent:
            raise HpodError(
                f"{name} has reached its {key}. First run `hpod update {name} --set {key}=VALUE`."
            )


def completed(values: Mapping[str, Any], settings: Settings, leaders: Sequence[Trial]) -> dict[str, Any]:
    """A whole configuration. What `values` leave open is the first leader's, or else is drawn."""
    if not values:
        raise InputError("A hunch needs a value, such as lr=0.01.")
    space = settings.space
    stored = settings.to_dict()
    given = Settings.from_dict(stored | {"initial": [plain(dict(values), "initial[0]")]}).initial[0]
    asked = {name for trial in leaders for name in trial.asked}
    answers = {name: value for name, value in given.items() if name in asked}
    rest = {
        name: value
        for name, value in (leaders[0].params if leaders else {}).items()
        if name in asked or (name in space and space[name].prior.contains(value))
    }
    point = _allowed({name: value for name, value in given.items() if name not in asked}, rest, settings)
    try:
        loading.load_mapping(stored | {"initial": [point]}, needs_code=False)
    except InputError as error:
        raise InputError(str(error).replace("initial[0].", "").replace("initial[0]", "the hunch")) from None
    for name in given.keys() - asked - set(space.names) if asked else ():
        message = (
            f"The best trials have not asked for {name}, so it may go unused.{did_you_mean(name, asked)}"
        )
        warnings.warn(message, HpodWarning, stacklevel=3)
    return {name: value for name, value in rest.items() if name in asked} | point | answers


def _allowed(given: dict[str, Any], rest: dict[str, Any], settings: Settings) -> dict[str, Any]:
    """One in which all of `given` is active and the constraints hold. If there is none, any."""
    rng = random.Random()
    declared = given.keys() & set(settings.space.names)
    for borrowed in (rest, *[{}] * _DRAWS):
        point = settings.space.complete(borrowed | given, rng)
        if declared <= point.keys() and settings.allows(point):
            break
    return point | given


def sweeps_whole_grid(settings: Settings) -> bool:
    """Then a hunch would take the place of one of the grid's points, unless `trials` is raised for it."""
    space = settings.space
    size = space.grid_size or (space.size if settings.searcher.name.lower() == "grid" else None)
    return size is not None and settings.trials is not None and settings.trials >= size
