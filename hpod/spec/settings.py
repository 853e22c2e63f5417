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

    name: str = setting(
        "experiment",
        verbatim(Text, "a name for the experiment"),
        meaning="The experiment's name. It is unique in the broker, and must be usable as a folder's name.",
        default_is="the function's name or the file's stem, or for `experiment.yaml` its folder's name",
        see="running.md#stopping-and-continuing",
    )
    run: str | None = setting(
        None,
        Form(Word, "file.py:function or package.module:function"),
        meaning="The function or `Trainable` class that trains one trial. Give either this or `command`.",
        see="trials.md",
    )
    command: tuple[str, ...] | None = setting(
        None,
        forms.arguments("a command line, or a list of its arguments"),
        meaning="The program that trains one trial, with placeholders such as `{args}` for its values.",
        see="programs.md#passing-the-values",
    )
    resume: tuple[str, ...] = setting(
        (),
        forms.arguments("arguments that make the command resume, such as --resume"),
        meaning="Arguments that are added to the command only when there is a checkpoint to resume from.",
        see="programs.md#resuming",
    )
    booleans: Any = setting(
        None,
        verbatim(
            Word | dict[str, Word],
            "how true and false are written, such as True/False or --{name}/--no-{name}, "
            "or that by parameter",
        ),
        meaning="How true and false are written on the command line.",
        default_is="`--{name}/`",
        see="programs.md#booleans",
    )
    metrics: dict[str, str] = setting(
        dict,
        Form(
            dict[str, Any],
            "patterns by metric, such as {val/loss: 'val_loss={float}'}",
            read=lambda written: flatten(written, "/"),
            write=lambda patterns: patterns or None,
        ),
        meaning="Patterns that read a command's metrics from what it prints.",
        see="programs.md#reading-its-output",
    )
    listen: str | None = setting(
        None,
        Form(Literal["wandb", "tensorboard", "mlflow"], "wandb, tensorboard or mlflow"),
        meaning="Take the metrics from what the script logs to this library. With `wandb`, `wandb.config` "
        "holds the trial's values too.",
        see="listen.md",
    )
    scoring: Scoring = joint_setting(
        MISSING,
        minimize=_METRIC_NAMES.described(
            meaning="The metric to make as small as possible. Give this or `maximize`. Lists, or both keys, "
            "give several objectives, with the minimised ones first."
        ),
        maximize=_METRIC_NAMES.described(meaning="The metric to make as large as possible."),
        score=sections.SCORE.described(
            meaning="Which of a trial's finite values is its score: the best one, the last one, or the mean "
            "of the last few.",
            default_is="`best`, or `last` if there are several objectives",
        ),
    )
    # None is unlimited.
    trials: int | None = joint_setting(
        DEFAULT_TRIALS,
        trials=Form(
            forms.TrialCount | Literal["unlimited", -1],
            f"a whole number from 1 to {MAX_TRIALS}, or unlimited",
        ).described(
            meaning="How many configurations to try. `-1` also means unlimited.",
            default_is="the size of a grid; otherwise unlimited if another budget is set, and "
            f"{DEFAULT_TRIALS} if none is",
        ),
    )
    trials_defaulted: bool = False  # then it follows the grid and the other budgets through an update
    time_budget_s: float | None = setting(
        None,
        DURATION,
        key="time_budget",
        meaning="End the search after this long. Time counts while a trial runs, and not while the driver's "
        "machine sleeps. Of several budgets, the first that is reached ends the search.",
    )
    step_budget: int | None = setting(
        None, COUNT, meaning="End the search when its trials have made this many steps in all."
    )
    target: float | None = setting(
        None,
        Form(float, "a value of the objective", read=float),
        meaning="End the search when a trial reaches this score or, with `repeats`, when a configuration's "
        "mean does. It needs a single objective.",
    )
    step_limit: int | str | None = setting(
        None,
        Form(forms.Count | Word, "a whole number of 1 or more, or a parameter's name"),
        key="max_steps",
        meaning="The step at which a trial ends. It may name the parameter or constant that holds the "
        "number, as in `max_steps: epochs`. Setting it lets hpod stop poor trials early.",
        see="trials.md#at-max_steps",
    )
    min_steps: int = setting(
        1, COUNT, meaning="The scheduler stops no trial before this step.", see="search.md#schedulers"
    )
    stop: Expression | None = setting(
        None,
        Form(
            Word | dict[str, Any], "an expression, or {metric: threshold}", _read_stop, lambda stop: stop.text
        ),
        meaning="End a trial when this holds. A threshold is reached by a value that is at least as large, "
        "so it is refused for a minimised metric.",
        see="experiment-file.md#expressions",
    )
    timeout_s: float | None = setting(
        None,
        DURATION,
        key="timeout",
        meaning="A hard limit on the time that one attempt of a trial may take.",
    )
    grace_s: float = setting(
        DEFAULT_GRACE_S,
        DURATION,
        key="grace",
        meaning="How long code that has reached `max_steps` may stay silent while it saves and tests.",
        see="trials.md#at-max_steps",
    )
    searcher: Plugin = setting(
        lambda: Plugin("auto"),
        sections.plugin("searcher"),
        meaning="What chooses the configurations: `auto`, `random`, `grid`, `qmc`, `tpe`, `gp`, `nsga2`, an "
        "Optuna sampler, or a searcher of your own.",
        see="search.md#searchers",
    )
    scheduler: Plugin = setting(
        lambda: Plugin("auto"),
        sections.plugin("scheduler"),
        meaning="What decides how long each trial trains: `auto`, `learned`, `none`, `asha`, `hyperband`, "
        "`median`, `pbt`, or a scheduler of your own. `auto` stops poor trials early if `max_steps` "
        "is set, except on a grid or with several objectives. `learned` is the same without those "
        "exceptions.",
        see="search.md#schedulers",
    )
    callbacks: tuple[Plugin, ...] = setting(
        (),
        sections.CALLBACKS,
        meaning="Code that hears what happens in the experiment, such as `wandb` or `webhook`.",
        see="callbacks.md",
    )
    seed: int | None = setting(
        None,
        NATURAL,
        meaning="The seed of the search, from which every trial's seed follows.",
        default_is="a random one, which is recorded",
    )
    config: dict[str, Any] = joint_setting(
        dict,
        config=Form(dict[Any, Any], "a mapping of constants").described(
            meaning="Constants for the training code. Each trial's parameters are merged over them, and the "
            "worker fills in `${NAME}` from its environment.",
            see="machines.md#paths-and-variables",
        ),
    )
    space: Space = joint_setting(
        Space,
        space=Form(dict[Any, Any] | Word, "a mapping of parameters to priors, or file.py:function").described(
            meaning="The parameters to search, each with its prior, such as `loguniform(1e-4, 0.1)`. A "
            "function that is named here is called once, at submit, and returns them.",
            default_is="no parameters, which is a single point",
            see="experiment-file.md#priors",
        ),
    )
    # Flat, and perhaps partial.
    initial: tuple[dict[str, Any], ...] = joint_setting(
        (),
        initial=Form(dict[Any, Any] | list[dict[Any, Any]], "a list of configurations").described(
            meaning="Configurations to try first. Parameters that they leave out are drawn.",
            see="search.md#steering-a-search",
        ),
    )
    baseline: dict[str, Any] | None = joint_setting(
        None,
        baseline=Form(dict[Any, Any], "a mapping of parameters to your own values").described(
            meaning="Your own setting, which runs first and in full, so that the search is compared with it.",
            see="search.md#a-baseline",
        ),
    )
    warm_start: tuple[str, ...] = setting(
        (),
        verbatim(
            Text | list[Text],
            "an experiment, an export, a CSV file or an Optuna storage, or a list of them",
            as_tuple,
            forms.list_if_any,
        ),
        meaning="Earlier results for the searcher to learn from.",
        see="warm-start.md",
    )
    param_constraints: tuple[Expression, ...] = joint_setting(
        (),
        constraints=Form(Word | list[Word], "a list of expressions").described(
            meaning="Conditions that must hold. A configuration that breaks one on parameters or constants "
            "never runs. A trial that breaks one on metrics is never the best.",
            see="experiment-file.md#expressions",
        ),
    )
    metric_constraints: tuple[Expression, ...] = ()  # the rest of `constraints`
    repeats: int = setting(
        1,
        COUNT,
        meaning="How many seeds to run each configuration with. The further runs do not count towards "
        "`trials`.",
        see="search.md#steering-a-search",
    )
    confirm: Confirm | None = setting(
        None,
        sections.CONFIRM,
        meaning="Run the leading configurations again with new seeds at the end. These runs do not count "
        "towards `trials`.",
        default_is="off",
        see="search.md#steering-a-search",
    )
    max_concurrent: int | None = setting(
        None, COUNT, meaning="The most trials that may run at once.", default_is="no limit"
    )
    priority: int = setting(
        0,
        Form(forms.Integer, "a whole number; higher goes first"),
        meaning="Where experiments share workers, one with a higher priority goes first.",
        see="gpus.md#several-experiments",
    )
    preempt: bool = setting(
        False,
        Form(bool, "true or false"),
        meaning="Running trials of a lower priority save and step aside for this experiment's trials.",
        see="gpus.md#several-experiments",
    )
    pool: str = setting(
        "default",
        verbatim(Text, "the name of a pool of workers"),
        meaning="Only the workers of this pool serve the experiment.",
    )
    retries: int = setting(
        1,
        NATURAL,
        meaning="How often a trial is run again after an error or a crash. Losing a worker costs no retry.",
        see="trials.md#how-an-attempt-can-end",
    )
    resources: Resources = setting(
        Resources,
        sections.RESOURCES,
        meaning="What one trial needs of a machine.",
        see="gpus.md#asking-for-devices",
    )
    isolation: str = setting(
        "process",
        Form(Literal["process", "reuse"], "process or reuse"),
        meaning="With `process`, each attempt gets a fresh process. With `reuse`, a worker keeps one "
        "process from trial to trial, until a trial fails. That saves its start-up, but what one trial leaks "
        "stays for the next.",
    )
    checkpoint: Checkpointing = setting(
        Checkpointing,
        sections.CHECKPOINT,
        meaning="How often trials save, and what is kept of them.",
        see="trials.md#checkpoints",
    )
    code: str = setting(
        ".",
        verbatim(Word, "the path of a folder"),
        meaning="The folder that is sent to the workers. The file in `run` is looked for there.",
        default_is="the folder of the experiment file or the script",
        see="running.md#the-code-snapshot",
    )
    link: tuple[str, ...] | None = setting(
        None,
        verbatim(Word | list[Word], "a list of paths inside the code folder", as_tuple, list),
        meaning="Paths inside `code` that trials share, instead of each getting a copy.",
        default_is="`[data]`",
        see="running.md#the-code-snapshot",
    )
    env: dict[str, str] = setting(
        dict,
        verbatim(dict[str, Text], "a mapping of variables to text", dict, lambda env: env or None),
        meaning="Environment variables for the trials. They are stored, so write a secret as `${NAME}`, "
        "which the worker fills in.",
        see="machines.md#paths-and-variables",
    )
    python: str | None = setting(
        None,
        verbatim(Word, "an interpreter's path, a version such as '3.12', or a conda environment's name"),
        meaning="The interpreter or conda environment in which trials run. It need not hold hpod.",
        default_is="the worker's",
        see="environments.md#an-environment-that-exists-python",
    )
    requirements: str | None = setting(
        None,
        verbatim(Word, "the path of a requirements file, pyproject.toml, uv.lock or pylock.toml"),
        meaning="A file in the code folder, from which each machine builds the trials' environment once.",
        see="environments.md#an-environment-that-is-built-requirements",
    )
    # It was stored by a release that kept a tuple as a list, and a path as text.
    predates_tuples: bool = field(default=False, compare=False)

    @property
    def objectives(self) -> tuple[Objective, ...]:
        return self.scoring.objectives

    @property
    def has_environment(self) -> bool:
        """Whether its trials run in an environment of their own, and not in their worker's."""
        return self.python is not None or self.requirements is not None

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
