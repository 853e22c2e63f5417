"""An experiment's settings, and the plain form in which the broker keeps them."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from hpod.model.kinds import as_json
from hpod.model.names import flatten, nest
from hpod.model.progress import Objective, Scoring
from hpod.model.resources import Resources
from hpod.model.units import parse_duration, parse_size
from hpod.spec.command import split_command
from hpod.spec.expressions import Expression, parse_expression, quote_name
from hpod.spec.keys import dotted, flat_constants
from hpod.spec.places import at_key
from hpod.spec.priors import Choices
from hpod.spec.space import Space
from hpod.spec.values import identity, is_number, write_value

DEFAULT_TRIALS = 20
DEFAULT_GRACE_S = 300.0
_BUDGETS = ("time_budget", "step_budget", "target")
# Keys that are stored as written, in a field of the same name.
_PLAIN = (
    *("name", "run", "step_budget", "max_steps", "min_steps", "seed", "repeats", "max_concurrent"),
    *("priority", "pool", "retries", "isolation", "code", "booleans"),
)


@dataclass(frozen=True)
class Plugin:
    name: str
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Confirm:
    top: int = 3
    seeds: int = 5


@dataclass(frozen=True)
class Checkpointing:
    every_s: float = 60.0
    keep: int = 3
    to: str | None = None
    outputs_bytes: int = 1 << 30  # of the files that a trial leaves in its working directory


@dataclass(frozen=True, kw_only=True)
class Settings:
    name: str = "experiment"
    run: str | None = None
    command: tuple[str, ...] | None = None
    resume: tuple[str, ...] = ()
    metrics: dict[str, str] = field(default_factory=dict)
    booleans: Any = None  # how the command is given true and false, as plain data
    scoring: Scoring
    trials: int | None = DEFAULT_TRIALS  # None: unlimited
    trials_defaulted: bool = False  # then it follows the grid and the other budgets through an update
    time_budget_s: float | None = None
    step_budget: int | None = None
    target: float | None = None
    max_steps: int | None = None
    min_steps: int = 1
    stop: Expression | None = None
    timeout_s: float | None = None
    grace_s: float = DEFAULT_GRACE_S
    searcher: Plugin = field(default_factory=lambda: Plugin("auto"))
    scheduler: Plugin = field(default_factory=lambda: Plugin("auto"))
    callbacks: tuple[Plugin, ...] = ()
    seed: int | None = None
    config: dict[str, Any] = field(default_factory=dict)
    space: Space = field(default_factory=Space)
    initial: tuple[dict[str, Any], ...] = ()  # flat, and perhaps partial
    warm_start: tuple[str, ...] = ()
    param_constraints: tuple[Expression, ...] = ()
    metric_constraints: tuple[Expression, ...] = ()
    repeats: int = 1
    confirm: Confirm | None = None
    max_concurrent: int | None = None
    priority: int = 0
    pool: str = "default"
    retries: int = 1
    resources: Resources = field(default_factory=Resources)
    isolation: str = "process"
    checkpoint: Checkpointing = field(default_factory=Checkpointing)
    code: str = "."
    link: tuple[str, ...] | None = None
    env: dict[str, str] = field(default_factory=dict)
    # It was stored by a release that kept a tuple as a list, and a path as text.
    predates_tuples: bool = field(default=False, compare=False)

    @property
    def objectives(self) -> tuple[Objective, ...]:
        return self.scoring.objectives

    def distributed(self) -> Settings:
        return replace(self, resources=replace(self.resources, distributed=True))

    def allows(self, params: Mapping[str, Any]) -> bool:
        """Whether a point may run. A constraint on a parameter that is inactive there is not broken."""
        values = {**self.space.constants, **params}
        return not any(each.fails(values) for each in self.param_constraints)

    def to_dict(self) -> dict[str, Any]:
        """Canonical data in the file's keys. Defaults are written out, so that it keeps its meaning."""
        last, resources = self.scoring.mean_of_last, self.resources
        constraints = self.param_constraints + self.metric_constraints
        data = {key: getattr(self, key) for key in _PLAIN} | {
            "command": self.command and list(self.command),
            "resume": list(self.resume) or None,
            "metrics": self.metrics or None,
            "minimize": _one_or_many([each.name for each in self.objectives if not each.maximize]),
            "maximize": _one_or_many([each.name for each in self.objectives if each.maximize]),
            "score": "best" if last is None else "last" if last == 1 else {"mean_of_last": last},
            "trials": None if self.trials_defaulted else self.trials or "unlimited",
            "time_budget": self.time_budget_s,
            "target": self.target,
            "stop": self.stop and self.stop.text,
            "timeout": self.timeout_s,
            "grace": self.grace_s,
            "searcher": _write_plugin(self.searcher),
            "scheduler": _write_plugin(self.scheduler),
            "callbacks": [_write_plugin(each) for each in self.callbacks] or None,
            "config": self.config or None,
            "space": self.space.to_dict(),
            "initial": list(self.initial) or None,
            "warm_start": list(self.warm_start) or None,
            "constraints": [each.text for each in constraints] or None,
            "confirm": self.confirm and vars(self.confirm),
            "resources": _given(
                {
                    "gpus": resources.gpus,
                    "gpu_memory": resources.gpu_memory_bytes and f"{resources.gpu_memory_bytes}B",
                    "cpus": resources.cpus,
                    "distributed": resources.processes or resources.distributed or None,
                }
            )
            or None,
            "checkpoint": _given(
                {
                    "every": self.checkpoint.every_s,
                    "keep": self.checkpoint.keep,
                    "to": self.checkpoint.to,
                    "outputs": f"{self.checkpoint.outputs_bytes}B",
                }
            ),
            "link": None if self.link is None else list(self.link),
            "env": self.env or None,
        }
        return copy.deepcopy(_given(data))

    @classmethod
    def from_dict(cls, written: Mapping[str, Any]) -> Settings:
        """From the file's keys. Their shapes are trusted: what a user wrote goes through `loading`."""
        data = copy.deepcopy(_given(written))
        constants = flat_constants(data.get("config", {}))
        space = Space.from_dict(data.get("space", {}), constants)
        searcher = _read_plugin(data.get("searcher", "auto"))
        constraints = _read_constraints(_listed(data.get("constraints")))
        known = {*space.names, *constants}
        confirm = data.get("confirm")
        grace_s = _read_duration("grace", data.get("grace"))
        return cls(
            **{key: data[key] for key in _PLAIN if key in data},
            command=_read_words("command", data.get("command")),
            resume=_read_words("resume", data.get("resume")) or (),
            metrics=flatten(data.get("metrics", {}), "/"),
            scoring=_read_scoring(data),
            trials=_read_trials(data, space, searcher),
            trials_defaulted="trials" not in data,
            time_budget_s=_read_duration("time_budget", data.get("time_budget")),
            target=float(data["target"]) if "target" in data else None,
            stop=_read_stop(data.get("stop")),
            timeout_s=_read_duration("timeout", data.get("timeout")),
            grace_s=DEFAULT_GRACE_S if grace_s is None else grace_s,
            searcher=searcher,
            scheduler=_read_plugin(data.get("scheduler", "auto")),
            callbacks=tuple(map(_read_plugin, _listed(data.get("callbacks")))),
            config=nest(constants, "."),
            space=space,
            initial=tuple(
                _read_point(f"initial[{index}]", point, space)
                for index, point in enumerate(_listed(data.get("initial")))
            ),
            warm_start=tuple(_listed(data.get("warm_start"))),
            param_constraints=tuple(each for each in constraints if each.names <= known),
            metric_constraints=tuple(each for each in constraints if not each.names <= known),
            confirm=Confirm(**_given(confirm)) if isinstance(confirm, dict) else _switch(confirm),
            resources=_read_resources(data.get("resources", {})),
            checkpoint=_read_checkpointing(data.get("checkpoint", {})),
            link=tuple(_listed(data["link"])) if "link" in data else None,
            env=dict(data.get("env", {})),
            predates_tuples="grace" not in data,  # every later release writes it out
        )


def differences(old: Settings, new: Settings) -> list[str]:
    """One line for each setting that differs, such as `max_steps: 9 -> 27`."""
    if old.predates_tuples != new.predates_tuples:
        old = _as_json(old)
        new = _as_json(new)
    before, after = _by_key(old), _by_key(new)
    return [
        f"{key}: {_show(before, key, after)} -> {_show(after, key, before)}"
        for key in before | after
        if (key in before, identity(before.get(key))) != (key in after, identity(after.get(key)))
    ]


def _as_json(settings: Settings) -> Settings:
    """So that the script which started an experiment under an earlier release still continues it."""
    parameters = [
        replace(each, prior=each.prior.as_json()) if isinstance(each.prior, Choices) else each
        for each in settings.space.parameters
    ]
    return replace(
        settings,
        config=as_json(settings.config),
        space=Space(parameters, settings.space.constants),
        initial=tuple(map(as_json, settings.initial)),
    )


def _by_key(settings: Settings) -> dict[str, Any]:
    data = settings.to_dict()
    del data["space"]
    for each in settings.space.parameters:
        data[f"space.{each.name}"] = each.prior.text
        if each.when:
            data[f"space.{each.name}.when"] = each.when.text
    for key in ("searcher", "scheduler"):
        plugin = getattr(settings, key)
        data |= {key: plugin.name} | {f"{key}.{name}": value for name, value in plugin.options.items()}
    return flatten(data, ".")


def _show(side: Mapping[str, Any], key: str, other: Mapping[str, Any]) -> str:
    if key not in side:
        return "(not set)"
    bare = isinstance(side[key], str) and side[key] and write_value(other.get(key)) != side[key]
    return str(side[key]) if bare else write_value(side[key])


def _given(mapping: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if value is not None}


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, (list, tuple)) else [value]


def _one_or_many(names: list[str]) -> str | list[str] | None:
    return names[0] if len(names) == 1 else names or None


def _switch(confirm: Any) -> Confirm | None:
    return Confirm() if confirm in (True, "on") else None


def _read_plugin(written: str | Mapping[str, Any]) -> Plugin:
    if isinstance(written, str):
        return Plugin(written)
    return Plugin(written["name"], {key: value for key, value in written.items() if key != "name"})


def _write_plugin(plugin: Plugin) -> str | dict[str, Any]:
    return {"name": plugin.name, **plugin.options} if plugin.options else plugin.name


def _read_duration(key: str, written: Any) -> float | None:
    if written is None:
        return None
    with at_key(key):
        return float(written) if is_number(written) else parse_duration(written)


def _read_words(key: str, written: str | list[str] | None) -> tuple[str, ...] | None:
    if written is None:
        return None
    with at_key(key):
        return split_command(written) if isinstance(written, str) else tuple(written)


def _read_checkpointing(written: Mapping[str, Any]) -> Checkpointing:
    fields = _given(written)
    if "every" in fields:
        fields["every_s"] = _read_duration("checkpoint.every", fields.pop("every"))
    if (size := fields.pop("outputs", None)) is not None:
        with at_key("checkpoint.outputs"):
            fields["outputs_bytes"] = 0 if size == "0" else parse_size(size)
    return Checkpointing(**fields)


def _read_scoring(data: Mapping[str, Any]) -> Scoring:
    objectives = tuple(
        Objective(name, key == "maximize")
        for key in ("minimize", "maximize")
        for name in _listed(data.get(key))
    )
    score = data.get("score", "last" if len(objectives) > 1 else "best")
    return Scoring(objectives, None if score == "best" else 1 if score == "last" else score["mean_of_last"])


def _read_trials(data: Mapping[str, Any], space: Space, searcher: Plugin) -> int | None:
    if "trials" in data:
        return None if data["trials"] in ("unlimited", -1) else int(data["trials"])
    if grid := space.grid_size or (space.size if searcher.name.lower() == "grid" else None):
        return grid
    return None if any(key in data for key in _BUDGETS) else DEFAULT_TRIALS


def _read_stop(written: str | Mapping[str, Any] | None) -> Expression | None:
    if isinstance(written, Mapping):
        tests = [f"{quote_name(name)} >= {value!r}" for name, value in flatten(written, "/").items()]
        written = " or ".join(tests) or None
    with at_key("stop"):
        return None if written is None else parse_expression(written)


def _read_constraints(texts: list[str]) -> list[Expression]:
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


def _read_resources(written: Mapping[str, Any]) -> Resources:
    memory, distributed = written.get("gpu_memory"), written.get("distributed")
    gpus, cpus = (
        int(amount) if amount is not None and amount == int(amount) else amount
        for amount in (written.get("gpus"), written.get("cpus"))
    )
    with at_key("resources.gpu_memory"):
        memory = None if memory is None else parse_size(memory)
    processes = None if isinstance(distributed, bool) else distributed
    return Resources(gpus, memory, cpus, bool(distributed), processes)
