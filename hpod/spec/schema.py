"""Checks the shapes that the settings declare, with pydantic, and says what is wrong in the file's terms."""

from __future__ import annotations

import functools
import operator
import types
import typing
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, create_model

from hpod.model.errors import did_you_mean
from hpod.spec import forms
from hpod.spec.limits import MAX_INTEGER, MAX_TRIALS
from hpod.spec.places import SettingError
from hpod.spec.settings import FORMS
from hpod.spec.values import brief, is_number, read_word


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _text(value: Any) -> Any:
    if isinstance(value, dict) and list(value.values()) == [None]:
        return f"{{{next(iter(value))}}}"  # YAML reads the placeholder in [python, {args}] as a mapping
    return str(value).lower() if isinstance(value, (int, float)) else value


_WHOLE = BeforeValidator(_whole)
_SCALARS = {
    forms.Count: Annotated[int, Field(ge=1, le=MAX_INTEGER), _WHOLE],
    forms.Natural: Annotated[int, Field(ge=0, le=MAX_INTEGER), _WHOLE],
    forms.Integer: Annotated[int, Field(ge=-MAX_INTEGER, le=MAX_INTEGER), _WHOLE],
    forms.TrialCount: Annotated[int, Field(ge=1, le=MAX_TRIALS), _WHOLE],
    forms.Amount: Annotated[float, Field(ge=0, le=1e15)],
    forms.Positive: Annotated[float, Field(gt=0, le=1e15)],
    forms.Word: Annotated[str, Field(min_length=1)],
    forms.Text: Annotated[
        str, BeforeValidator(_text), Field(json_schema_extra={"type": ["string", "number", "boolean"]})
    ],
}


def _annotation(shape: Any) -> Any:
    """The shape, with pydantic's rules in place of its scalars and sections."""
    origin = typing.get_origin(shape)
    arguments = typing.get_args(shape)
    if origin is Annotated:
        return _model(arguments[1])
    if origin in (typing.Union, types.UnionType):
        return functools.reduce(operator.or_, map(_annotation, arguments))
    if origin in (list, dict):
        return origin[tuple(map(_annotation, arguments))]
    return _SCALARS.get(shape, shape)


@functools.cache
def _model(section: forms.Section, description: str | None = None) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for key, form in section.keys.items():
        # Errors quote the field's description, and editors show the schema's.
        shown: dict[str, Any] = {"description": f"{form.meaning} Give {form.expected}.".lstrip()}
        field = Field(
            ... if section.are_required else None, description=form.expected, json_schema_extra=shown
        )
        annotation = _annotation(form.shape)
        fields[key] = (annotation if section.are_required else annotation | None, field)
    config = ConfigDict(
        extra="allow" if section.allows_others else "forbid", strict=True, allow_inf_nan=False
    )
    return create_model(section.title, __config__=config, __doc__=description, **fields)


Experiment = _model(forms.Section("Experiment", FORMS), "An hpod experiment file.")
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


def _sections(annotation: Any) -> Iterator[type[BaseModel]]:
    arguments = typing.get_args(annotation)
    if not arguments and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in arguments:
        yield from _sections(argument)


def _explain(data: Mapping[str, Any], error: Mapping[str, Any]) -> tuple[tuple[int, bool], SettingError]:
    """The error in the file's terms, after a rank that is higher the more specific it is."""
    key = ""
    expected = "keys that are plain text"
    depth = 0
    value: Any = data
    fields = Experiment.model_fields
    for part in error["loc"]:  # holds the names of union members as well as keys
        if isinstance(value, list) and isinstance(part, int):
            key = f"{key}[{part}]"
            value = value[part]
            depth = depth + 1
        elif isinstance(value, dict) and (part in value or part in fields):
            key = f"{key}.{part}".removeprefix(".")
            value = value.get(part)
            depth = depth + 1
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
