"""The shape of each key of the experiment file. A description doubles as what an error says is expected."""

from __future__ import annotations

import typing
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from hpod.model.errors import did_you_mean
from hpod.spec.limits import MAX_INTEGER, MAX_TRIALS
from hpod.spec.places import SettingError
from hpod.spec.values import brief, is_number, read_word


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _text(value: Any) -> Any:
    if isinstance(value, dict) and list(value.values()) == [None]:
        return f"{{{next(iter(value))}}}"  # YAML reads the placeholder in [python, {args}] as a mapping
    return str(value).lower() if isinstance(value, (int, float)) else value


_Whole = BeforeValidator(_whole)
_Count = Annotated[int, Field(ge=1, le=MAX_INTEGER), _Whole]
_Natural = Annotated[int, Field(ge=0, le=MAX_INTEGER), _Whole]
_Integer = Annotated[int, Field(ge=-MAX_INTEGER, le=MAX_INTEGER), _Whole]
_Trials = Annotated[int, Field(ge=1, le=MAX_TRIALS), _Whole]
_Amount = Annotated[float, Field(ge=0, le=1e15)]
_Word = Annotated[str, Field(min_length=1)]
_Words = _Word | list[_Word]
_Text = Annotated[
    str, BeforeValidator(_text), Field(json_schema_extra={"type": ["string", "number", "boolean"]})
]
_COUNT = "a whole number of 1 or more"
_DURATION = "a duration such as 90s, 5m or 2h"


def _key(description: str) -> Any:
    return Field(default=None, description=description)


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class PluginWithOptions(_Section):
    model_config = ConfigDict(extra="allow")
    name: _Word = Field(description="a registered name or module:Class")


class MeanScore(_Section):
    mean_of_last: _Count = Field(description=_COUNT)


class Confirm(_Section):
    top: _Count | None = _key(_COUNT)
    seeds: _Count | None = _key(_COUNT)


class Resources(_Section):
    gpus: _Amount | None = _key("0, a fraction of one GPU, or a count")
    gpu_memory: _Text | None = _key("a size such as 6GiB")
    cpus: Annotated[float, Field(gt=0, le=1e15)] | None = _key("a number of cores above 0")
    distributed: bool | _Count | None = _key("true for one process per GPU, or a count of processes")


class Checkpoint(_Section):
    every: _Amount | str | None = _key(_DURATION)
    keep: _Natural | None = _key("a whole number of 0 or more")
    outputs: _Text | None = _key("a size such as 500MiB, or 0")
    to: _Word | None = _key("a path or an fsspec URL")


_Plugin = _Word | PluginWithOptions


class Experiment(_Section):
    """An hpod experiment file."""

    name: _Text | None = _key("a name for the experiment")
    run: _Word | None = _key("file.py:function or package.module:function")
    command: _Word | list[_Text] | None = _key("a command line, or a list of its arguments")
    resume: _Word | list[_Text] | None = _key("arguments that make the command resume, such as --resume")
    booleans: _Word | dict[str, _Word] | None = _key(
        "how true and false are written, such as True/False or --{name}/--no-{name}, or that by parameter"
    )
    metrics: dict[str, Any] | None = _key("patterns by metric, such as {val/loss: 'val_loss={float}'}")
    minimize: _Words | None = _key("a metric's name, or a list of them")
    maximize: _Words | None = _key("a metric's name, or a list of them")
    score: Literal["best", "last"] | MeanScore | None = _key("best, last or {mean_of_last: N}")
    trials: _Trials | Literal["unlimited", -1] | None = _key(
        f"a whole number from 1 to {MAX_TRIALS}, or unlimited"
    )
    time_budget: _Amount | str | None = _key(_DURATION)
    step_budget: _Count | None = _key(_COUNT)
    target: float | None = _key("a value of the objective")
    max_steps: _Count | None = _key(_COUNT)
    min_steps: _Count | None = _key(_COUNT)
    stop: _Word | dict[str, Any] | None = _key("an expression, or {metric: threshold}")
    timeout: _Amount | str | None = _key(_DURATION)
    grace: _Amount | str | None = _key(_DURATION)
    searcher: _Plugin | None = _key("a searcher's name, module:Class, or {name: .., option: ..}")
    scheduler: _Plugin | None = _key("a scheduler's name, module:Class, or {name: .., option: ..}")
    callbacks: _Plugin | list[_Plugin] | None = _key("a list of module:Class or {name: .., option: ..}")
    seed: _Natural | None = _key("a whole number of 0 or more")
    config: dict[Any, Any] | None = _key("a mapping of constants")
    space: dict[Any, Any] | _Word | None = _key("a mapping of parameters to priors, or file.py:function")
    initial: dict[Any, Any] | list[dict[Any, Any]] | None = _key("a list of configurations")
    warm_start: _Text | list[_Text] | None = _key("an experiment's name, or a list of them")
    constraints: _Words | None = _key("a list of expressions")
    repeats: _Count | None = _key(_COUNT)
    confirm: bool | Literal["on", "off"] | Confirm | None = _key("a mapping such as {top: 3, seeds: 5}")
    max_concurrent: _Count | None = _key(_COUNT)
    priority: _Integer | None = _key("a whole number; higher goes first")
    pool: _Text | None = _key("the name of a pool of workers")
    retries: _Natural | None = _key("a whole number of 0 or more")
    resources: Resources | None = _key("a mapping with gpus, gpu_memory, cpus or distributed")
    isolation: Literal["process", "reuse"] | None = _key("process or reuse")
    checkpoint: Checkpoint | None = _key("a mapping with every, keep, outputs or to")
    code: _Word | None = _key("the path of a folder")
    link: _Words | None = _key("a list of paths inside the code folder")
    env: dict[str, _Text] | None = _key("a mapping of variables to text")


KEYS = tuple(Experiment.model_fields)
# Near in meaning but not in spelling: what other tuners call a key.
_ELSEWHERE = {
    **dict.fromkeys(("num_samples", "n_trials", "max_trials", "run_cap"), "trials"),
    **dict.fromkeys(("parameters", "params", "param_space", "search_space"), "space"),
    **dict.fromkeys(("metric", "objective", "direction", "mode"), "minimize or maximize"),
    **dict.fromkeys(("epochs", "max_epochs", "max_t"), "max_steps"),
    **dict.fromkeys(("method", "sampler", "search_alg", "algorithm"), "searcher"),
    **dict.fromkeys(("gpus", "cpus"), "resources"),
    "pruner": "scheduler",
}


def validate(data: Mapping[str, Any]) -> dict[str, Any]:
    """The data with its shapes checked, and without the keys that are null."""
    try:
        model = Experiment.model_validate(data)
    except ValidationError as failure:
        errors = failure.errors()
        # A union fails once for each of its forms. The one that got furthest is the one that was meant.
        explained = [_explain(data, error) for error in errors if error["loc"][:1] == errors[0]["loc"][:1]]
        raise max(explained, key=lambda each: each[0])[1] from None
    return {key: value for key, value in model.model_dump().items() if value is not None}


def _sections(annotation: Any) -> Iterator[type[_Section]]:
    arguments = typing.get_args(annotation)
    if not arguments and isinstance(annotation, type) and issubclass(annotation, _Section):
        yield annotation
    for argument in arguments:
        yield from _sections(argument)


def _explain(data: Mapping[str, Any], error: Mapping[str, Any]) -> tuple[tuple[int, bool], SettingError]:
    """The error in the file's terms, after a rank that is higher the more specific it is."""
    key, expected, depth = "", "keys that are plain text", 0
    value: Any = data
    fields = Experiment.model_fields
    for part in error["loc"]:  # holds the names of union members as well as keys
        if isinstance(value, list) and isinstance(part, int):
            key, value, depth = f"{key}[{part}]", value[part], depth + 1
        elif isinstance(value, dict) and (part in value or part in fields):
            key, value, depth = f"{key}.{part}".removeprefix("."), value.get(part), depth + 1
            if part in fields:
                expected = str(fields[part].description)
                section = next(_sections(fields[part].annotation), None)
                fields = section.model_fields if section else {}
    if error["type"] in ("extra_forbidden", "invalid_key") and fields:
        name = str(error["loc"][-1])
        advice = f" Use {_ELSEWHERE[name]}." if name in _ELSEWHERE and depth == 1 else ""
        advice = advice or did_you_mean(name.lower(), fields) or f" The keys are {', '.join(fields)}."
        return (depth, True), SettingError(key, f"unknown key.{advice}")
    if error["type"] == "missing":
        return (depth, False), SettingError(key, f"is missing. Give {expected}.")
    quoted = isinstance(value, str) and is_number(read_word(value))
    advice = " Write a number without quotes." if quoted else ""
    return (depth, False), SettingError(key, f"expected {expected}, got {brief(value)}.{advice}")
