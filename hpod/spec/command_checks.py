"""Whether the command passes the parameters on, and whether its patterns can give the objective."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from hpod.model.errors import HpodWarning, did_you_mean
from hpod.model.names import build_config, flatten
from hpod.spec.booleans import parse_spelling
from hpod.spec.command import PATHS, build_command, passed_values, placeholders
from hpod.spec.places import Places, SettingError, at_key, is_within
from hpod.spec.priors import Choices
from hpod.spec.settings import Settings
from hpod.spec.space import Parameter
from hpod.spec.values import brief

_MOST_CHOICES = 200  # of one parameter, that are compared
_PATHS = {name: f"<{name}>" for name in PATHS}


def check(settings: Settings, places: Places) -> None:
    """Made only at submit, so that stored experiments go on as they are."""
    if settings.command is None:
        return
    if settings.metrics and settings.listen not in (None, "wandb"):
        raise SettingError("listen", "metrics is given too, and would count each step again. Keep one.")
    _check_objectives(settings)
    if settings.listen == "wandb":  # every value reaches wandb.config as it is
        return
    for problem in (*_unplaced(settings), *_indistinct(settings)):
        warnings.warn(str(places.explain(SettingError("command", problem))), HpodWarning, stacklevel=2)


def check_booleans(settings: Settings) -> None:
    booleans = settings.booleans
    if booleans is None:
        return
    if settings.run is not None:
        raise SettingError("booleans", "is for a command. With run, the function gets True and False.")
    if not isinstance(booleans, Mapping):
        with at_key("booleans"):
            parse_spelling(booleans)
        _refuse_shared_switch(settings, booleans)
        return
    names = [*settings.space.names, *flatten(settings.config, ".")]
    for name, text in booleans.items():
        with at_key(f"booleans.{name}"):
            parse_spelling(text)
        if not any(is_within(each, name) or is_within(name, each) for each in names):
            advice = did_you_mean(name, names) or " Remove it."
            raise SettingError(f"booleans.{name}", f"is not a parameter or a constant.{advice}")


def left_out_booleans(settings: Settings) -> dict[str, bool]:
    """The parameters and constants with a boolean for which the command gets nothing, and that boolean."""
    if "config_file" in placeholders(settings.command or ()):
        return {}
    return {
        each.name: each.value
        for name, value in _booleans(settings)
        for each in passed_values(settings.command or (), {name: value}, settings.booleans)
        if each.name == name and not each.words
    }


def _booleans(settings: Settings) -> Iterator[tuple[str, bool]]:
    values = [flatten(settings.config, ".")]
    for each in settings.space.parameters:
        values += (flatten({each.name: value}, ".") for value in _choices(each))
    return ((name, value) for flat in values for name, value in flat.items() if isinstance(value, bool))


def _choices(parameter: Parameter) -> tuple[Any, ...]:
    return parameter.prior.values[:_MOST_CHOICES] if isinstance(parameter.prior, Choices) else ()


def _refuse_shared_switch(settings: Settings, text: str) -> None:
    spelling = parse_spelling(text)
    is_literal = any(each and "{name}" not in each for each in (spelling.true, spelling.false))
    names = list(dict.fromkeys(name for name, _ in _booleans(settings)))
    if spelling.is_switch and is_literal and len(names) > 1:
        raise SettingError(
            "booleans",
            f"{text} would be written for both {names[0]} and {names[1]}. "
            f"Use {{name}} in it, or give it by parameter: {{{names[0]}: {text}}}",
        )


def _check_objectives(settings: Settings) -> None:
    """With patterns, hpod.report is ignored, so nothing else could give the objective."""
    by_lower_case = {each.lower(): each for each in settings.metrics}
    for objective in settings.objectives if settings.metrics else ():
        name = objective.name
        if name in settings.metrics:
            continue
        same = by_lower_case.get(name.lower())
        advice = f" Did you mean {same}?" if same else did_you_mean(name, settings.metrics)
        raise SettingError(
            "maximize" if objective.maximize else "minimize",
            f"no pattern gives {name}; metrics has only {', '.join(settings.metrics)}."
            + (advice or f" Name one of them, or add a pattern for {name}."),
        )


def _deciding(settings: Settings) -> set[str]:
    """The parameters that matter through the others, even if they are not passed themselves."""
    return {name for each in settings.space.parameters for name in each.needs}


def _is_placed(name: str, placed: set[str]) -> bool:
    spread = placed & {"args", "overrides", "config_file"}
    return bool(spread) or any(is_within(name, each) or is_within(each, name) for each in placed)


def _unplaced(settings: Settings) -> Iterator[str]:
    placed = set(placeholders(settings.command or ()))
    deciding = _deciding(settings)
    names = [each for each in settings.space.names if not _is_placed(each, placed) and each not in deciding]
    if names:
        verb = "reaches" if len(names) == 1 else "reach"
        yield (
            f"{', '.join(names)} never {verb} the program, which runs the same whatever the value. "
            f"Add {{args}} to the command, or --{names[0]} {{{names[0]}}}."
        )


def _indistinct(settings: Settings) -> Iterator[str]:
    template = settings.command or ()
    placed = set(placeholders(template))
    deciding = _deciding(settings)
    if "config_file" in placed:
        return
    # An argument is left out if any value in it is missing, so the others that are placed need one.
    others = {name: "x" for name in settings.space.names if name in placed}
    for each in settings.space.parameters:
        if each.name in deciding or not _is_placed(each.name, placed):
            continue
        seen: dict[tuple[str, ...], Any] = {}
        for value in _choices(each):
            config = build_config(settings.config, others | {each.name: value})
            words = tuple(build_command(template, config, _PATHS, settings.booleans))
            if words in seen:
                yield (
                    f"is the same for {each.name}: {brief(seen[words])} and {each.name}: {brief(value)}. "
                    f"Remove one, or pass --{each.name}={{{each.name}!s}}, which writes False and None too."
                )
                break
            seen[words] = value
