"""An experiment's settings, and the plain form in which the broker keeps them."""

from __future__ import annotations

import copy
import functools
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, replace
from typing import Any, Literal

from hpod.model.names import flatten, nest
from hpod.model.progress import Objective, Scoring
from hpod.model.resources import Resources
from hpod.spec import forms, sections
from hpod.spec.expressions import Expression, parse_expression, quote_name
from hpod.spec.forms import (
    COUNT,
    DURATION,
    NATURAL,
    Form,
    Text,
    Word,
    as_tuple,
    joint_setting,
    setting,
    verbatim,
)
from hpod.spec.keys import dotted, flat_constants
from hpod.spec.limits import MAX_TRIALS
from hpod.spec.places import at_key
from hpod.spec.priors import Choices
from hpod.spec.sections import Checkpointing, Confirm, Plugin
from hpod.spec.space import Space

DEFAULT_TRIALS = 20
DEFAULT_GRACE_S = 300.0
_BUDGETS = ("time_budget", "step_budget", "target")
_METRIC_NAMES = verbatim(Word | list[Word], "a metric's name, or a list of them")


def _read_stop(written: str | Mapping[str, Any]) -> Expression | None:
    if isinstance(written, str):
        return parse_expression(written)
    tests = [f"{quote_name(name)} >= {value!r}" for name, value in flatten(written, "/").items()]
    return parse_expression(" or ".join(tests)) if tests else None


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Each key of the experiment file is declared here, and only here."""

    name: str = setting("experiment", verbatim(Text, "a name for the experiment"))
    run: str | None = setting(None, Form(Word, "file.py:function or package.module:function"))
    command: tuple[str, ...] | None = setting(
        None, forms.arguments("a command line, or a list of its arguments")
    )
    resume: tuple[str, ...] = setting(
        (), forms.arguments("arguments that make the command resume, such as --resume")
    )
    booleans: Any = setting(
        None,
        verbatim(
            Word | dict[str, Word],
            "how true and false are written, such as True/False or --{name}/--no-{name}, "
            "or that by parameter",
        ),
    )
    metrics: dict[str, str] = setting(
        dict,
        Form(
            dict[str, Any],
            "patterns by metric, such as {val/loss: 'val_loss={float}'}",
            read=lambda written: flatten(written, "/"),
            write=lambda patterns: patterns or None,
        ),
    )
    listen: str | None = setting(
        None, Form(Literal["wandb", "tensorboard", "mlflow"], "wandb, tensorboard or mlflow")
    )
    scoring: Scoring = joint_setting(
        MISSING, minimize=_METRIC_NAMES, maximize=_METRIC_NAMES, score=sections.SCORE
    )
    # None is unlimited.
    trials: int | None = joint_setting(
        DEFAULT_TRIALS,
        trials=Form(
            forms.TrialCount | Literal["unlimited", -1],
            f"a whole number from 1 to {MAX_TRIALS}, or unlimited",
        ),
    )
    trials_defaulted: bool = False  # then it follows the grid and the other budgets through an update
    time_budget_s: float | None = setting(None, DURATION, key="time_budget")
    step_budget: int | None = setting(None, COUNT)
    target: float | None = setting(None, Form(float, "a value of the objective", read=float))
    step_limit: int | str | None = setting(
        None, Form(forms.Count | Word, "a whole number of 1 or more, or a parameter's name"), key="max_steps"
    )
    min_steps: int = setting(1, COUNT)
    stop: Expression | None = setting(
        None,
        Form(
            Word | dict[str, Any], "an expression, or {metric: threshold}", _read_stop, lambda stop: stop.text
        ),
    )
    timeout_s: float | None = setting(None, DURATION, key="timeout")
    grace_s: float = setting(DEFAULT_GRACE_S, DURATION, key="grace")
    searcher: Plugin = setting(lambda: Plugin("auto"), sections.plugin("searcher"))
    scheduler: Plugin = setting(lambda: Plugin("auto"), sections.plugin("scheduler"))
    callbacks: tuple[Plugin, ...] = setting((), sections.CALLBACKS)
    seed: int | None = setting(None, NATURAL)
    config: dict[str, Any] = joint_setting(dict, config=Form(dict[Any, Any], "a mapping of constants"))
    space: Space = joint_setting(
        Space, space=Form(dict[Any, Any] | Word, "a mapping of parameters to priors, or file.py:function")
    )
    # Flat, and perhaps partial.
    initial: tuple[dict[str, Any], ...] = joint_setting(
        (), initial=Form(dict[Any, Any] | list[dict[Any, Any]], "a list of configurations")
    )
    baseline: dict[str, Any] | None = joint_setting(
        None, baseline=Form(dict[Any, Any], "a mapping of parameters to your own values")
    )
    warm_start: tuple[str, ...] = setting(
        (),
        verbatim(
            Text | list[Text],
            "an experiment, an export, a CSV file or an Optuna storage, or a list of them",
            as_tuple,
            forms.list_if_any,
        ),
    )
    param_constraints: tuple[Expression, ...] = joint_setting(
        (), constraints=Form(Word | list[Word], "a list of expressions")
    )
    metric_constraints: tuple[Expression, ...] = ()  # the rest of `constraints`
    repeats: int = setting(1, COUNT)
    confirm: Confirm | None = setting(None, sections.CONFIRM)
    max_concurrent: int | None = setting(None, COUNT)
    priority: int = setting(0, Form(forms.Integer, "a whole number; higher goes first"))
    pool: str = setting("default", verbatim(Text, "the name of a pool of workers"))
    retries: int = setting(1, NATURAL)
    resources: Resources = setting(Resources, sections.RESOURCES)
    isolation: str = setting("process", Form(Literal["process", "reuse"], "process or reuse"))
    checkpoint: Checkpointing = setting(Checkpointing, sections.CHECKPOINT)
    code: str = setting(".", verbatim(Word, "the path of a folder"))
    link: tuple[str, ...] | None = setting(
        None, verbatim(Word | list[Word], "a list of paths inside the code folder", as_tuple, list)
    )
    env: dict[str, str] = setting(
        dict, verbatim(dict[str, Text], "a mapping of variables to text", dict, lambda env: env or None)
    )
    # It was stored by a release that kept a tuple as a list, and a path as text.
    predates_tuples: bool = field(default=False, compare=False)

    @property
    def objectives(self) -> tuple[Objective, ...]:
        return self.scoring.objectives

    @property
    def steps_parameter(self) -> str | None:
        """The parameter that gives each trial its own `max_steps`."""
        limit = self.step_limit
        return limit if isinstance(limit, str) and limit in self.space else None

    @functools.cached_property
    def max_steps(self) -> int | None:
        """Of the longest trial that there can be."""
        if (name := self.steps_parameter) is None:
            return self.max_steps_of({})
        prior = self.space[name].prior
        return int(max(prior.values) if isinstance(prior, Choices) else prior.from_unit(1.0))

    def max_steps_of(self, params: Mapping[str, Any]) -> int | None:
        limit = self.step_limit
        if not isinstance(limit, str):
            return limit
        if limit in params:
            return int(params[limit])
        return self.max_steps if limit in self.space else int(self.space.constants[limit])

    @property
    def baseline_params(self) -> dict[str, Any] | None:
        """A parameter that the baseline leaves out has its value from `config`, if that has one."""
        if self.baseline is None:
            return None
        return self.space.active(self.space.constants | self.baseline) | self.baseline

    def distributed(self) -> Settings:
        return replace(self, resources=replace(self.resources, distributed=True))

    def allows(self, params: Mapping[str, Any]) -> bool:
        """Whether a point may run. A constraint on a parameter that is inactive there is not broken."""
        values = {**self.space.constants, **params}
        return not any(each.fails(values) for each in self.param_constraints)

    def to_dict(self) -> dict[str, Any]:
        """Canonical data in the file's keys. Defaults are written out, so that it keeps its meaning."""
        last = self.scoring.mean_of_last
        constraints = self.param_constraints + self.metric_constraints
        data = forms.write_fields(self) | {
            "minimize": _one_or_many([each.name for each in self.objectives if not each.maximize]),
            "maximize": _one_or_many([each.name for each in self.objectives if each.maximize]),
            "score": "best" if last is None else "last" if last == 1 else {"mean_of_last": last},
            "trials": None if self.trials_defaulted else self.trials or "unlimited",
            "config": self.config or None,
            "space": self.space.to_dict(),
            "initial": list(self.initial) or None,
            "baseline": self.baseline,
            "constraints": [each.text for each in constraints] or None,
        }
        return copy.deepcopy({key: data[key] for key in FORMS if data.get(key) is not None})

    @classmethod
    def from_dict(cls, written: Mapping[str, Any]) -> Settings:
        """From the file's keys. Their shapes are trusted: what a user wrote goes through `loading`."""
        data = copy.deepcopy(forms.without_nulls(written))
        constants = flat_constants(data.get("config", {}))
        space = Space.from_dict(data.get("space", {}), constants)
        constraints = _read_constraints(as_tuple(data.get("constraints")))
        known = {*space.names, *constants}
        fields = forms.read_fields(cls, data)
        is_grid = "searcher" in fields and fields["searcher"].name.lower() == "grid"
        return cls(
            **fields,
            scoring=_read_scoring(data),
            trials=_read_trials(data, space, is_grid),
            trials_defaulted="trials" not in data,
            config=nest(constants, "."),
            space=space,
            initial=tuple(
                _read_point(f"initial[{index}]", point, space)
                for index, point in enumerate(as_tuple(data.get("initial")))
            ),
            baseline=_read_point("baseline", data["baseline"], space) if "baseline" in data else None,
            param_constraints=tuple(each for each in constraints if each.names <= known),
            metric_constraints=tuple(each for each in constraints if not each.names <= known),
            predates_tuples="grace" not in data,  # every later release writes it out
        )


#: By the file's keys.
FORMS = forms.keys_of(Settings)


def _one_or_many(names: list[str]) -> str | list[str] | None:
    return names[0] if len(names) == 1 else names or None


def _read_scoring(data: Mapping[str, Any]) -> Scoring:
    objectives = tuple(
        Objective(name, key == "maximize")
        for key in ("minimize", "maximize")
        for name in as_tuple(data.get(key))
    )
    score = data.get("score", "last" if len(objectives) > 1 else "best")
    return Scoring(objectives, None if score == "best" else 1 if score == "last" else score["mean_of_last"])


def _read_trials(data: Mapping[str, Any], space: Space, is_grid: bool) -> int | None:
    if "trials" in data:
        return None if data["trials"] in ("unlimited", -1) else int(data["trials"])
    if grid := space.grid_size or (space.size if is_grid else None):
        return grid + ("baseline" in data)
    return None if any(key in data for key in _BUDGETS) else DEFAULT_TRIALS


def _read_constraints(texts: tuple[str, ...]) -> list[Expression]:
    constraints = []
    for index, text in enumerate(texts):
        with at_key(f"constraints[{index}]"):
            constraints.append(parse_expression(text))
    return constraints


def _read_point(key: str, written: Mapping[str, Any], space: Space) -> dict[str, Any]:
    def is_group(name: str, value: Mapping[str, Any]) -> bool:
        return name not in space and bool(value)

    return {
        name: space[name].prior.coerce(value) if name in space else value
        for name, value in dotted(written, key, is_group).items()
    }
