"""Rules that the shape of a key cannot express: settings that contradict each other or name nothing."""

from __future__ import annotations

import difflib
import math
import re
import warnings
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from hpod.model.errors import HpodWarning, did_you_mean
from hpod.model.names import flatten
from hpod.spec.command import check_command
from hpod.spec.functions import find_file, split_reference
from hpod.spec.limits import MAX_NAME_BYTES, MAX_TRIALS
from hpod.spec.patterns import MetricPatterns
from hpod.spec.places import SettingError, at_key
from hpod.spec.priors import Choices
from hpod.spec.requirements import parse_requirements
from hpod.spec.settings import Settings
from hpod.spec.values import brief, is_number, read_word

_NOT_IN_NAMES = '/\\:*?"<>|'


def check_thresholds(data: Mapping[str, Any]) -> None:
    """The mapping form of `stop`, which is gone once it has become an expression."""
    if not isinstance(data.get("stop"), dict):
        return
    minimized = data.get("minimize", [])
    for name, threshold in flatten(data["stop"], "/").items():
        key = f"stop.{name}"
        if not is_number(threshold) or not abs(threshold) < math.inf:
            raise SettingError(key, f"expected a number as the threshold, got {brief(threshold)}.")
        if name in ([minimized] if isinstance(minimized, str) else minimized):
            raise SettingError(
                key,
                f"a threshold is reached at >=, but {name} is minimised. Write stop: {name} <= {threshold}",
            )


def check_settings(settings: Settings) -> None:
    _check_name(settings.name)
    if not settings.pool.strip():
        raise SettingError("pool", "is empty. Name a pool, or leave the key out.")
    _check_objectives(settings)
    _check_step_limit(settings)
    _check_budgets(settings)
    _check_space(settings)
    _check_initial(settings)
    _check_baseline(settings)
    _check_constraints(settings)
    _check_command(settings)
    _check_resources(settings)
    _check_surroundings(settings)
    _check_environment(settings)


def check_code(settings: Settings, folder: Path) -> None:
    """That there is something to run, in the code folder."""
    if not folder.is_dir():
        raise SettingError("code", f"{folder} is not a folder. The path counts from the experiment file.")
    if settings.requirements is not None:
        with at_key("requirements"):
            find_file(parse_requirements(settings.requirements).file, folder)
    if settings.run is not None:
        with at_key("run"):
            target, _ = split_reference(settings.run)
            if target.endswith(".py"):
                find_file(target, folder)
    elif settings.command is None:
        raise SettingError(
            "", "there is nothing to run. Add run: train.py:train, or command: python train.py {args}"
        )


def safe_name(name: str) -> str:
    """The nearest name to a file's or a folder's that an experiment may have."""
    name = "".join(each if each.isprintable() and each not in _NOT_IN_NAMES else "-" for each in name)
    return name.encode()[:MAX_NAME_BYTES].decode(errors="ignore").lstrip(" .-").rstrip(" .") or "experiment"


def _check_name(name: str) -> None:
    if name != safe_name(name):
        raise SettingError(
            "name",
            f"{brief(name)} cannot be a folder's name, which has 1 to {MAX_NAME_BYTES} bytes, none of "
            f"{' '.join(_NOT_IN_NAMES)}, no invisible character, no dot or space at either end and no dash "
            f"in front. Try {safe_name(name)}.",
        )


def _check_objectives(settings: Settings) -> None:
    names = [each.name for each in settings.objectives]
    if not names:
        raise SettingError("", "there is no objective. Add minimize: METRIC or maximize: METRIC.")
    for index, each in enumerate(settings.objectives):
        if each.name in names[:index]:
            key = "maximize" if each.maximize else "minimize"
            raise SettingError(key, f"{each.name} is an objective twice. Keep one.")
    if len(names) > 1 and settings.target is not None:
        raise SettingError("target", "needs a single objective. Use trials or time_budget instead.")
    if len(names) > 1 and settings.scoring.mean_of_last is None:
        raise SettingError(
            "score", "best would take each objective from a different step. Use last or {mean_of_last: N}."
        )


def _check_step_limit(settings: Settings) -> None:
    name = settings.step_limit
    space = settings.space
    if not isinstance(name, str):
        return
    if name not in space and name not in space.constants:
        advice = " Write a number without quotes." if is_number(read_word(name)) else ""
        advice = advice or did_you_mean(name, [*space.names, *space.constants])
        expected = "a whole number of 1 or more, or a parameter's name"
        raise SettingError("max_steps", f"expected {expected}, got {brief(name)}.{advice}")
    if name in space and space[name].when is not None:
        raise SettingError("max_steps", f"{name} exists only in some trials. Name one that all have.")
    if name not in space:
        values, written = [space.constants[name]], brief(space.constants[name])
    else:
        prior = space[name].prior
        ends = [prior.from_unit(0.0), prior.from_unit(1.0)]
        values, written = list(prior.values) if isinstance(prior, Choices) else ends, prior.text
    if not all(type(each) is int and each >= 1 for each in values):
        raise SettingError(
            "max_steps",
            f"{name} is {written}, but must hold whole numbers of 1 or more, "
            "such as [10, 30] or uniform(5, 50, discrete=True).",
        )


def _check_budgets(settings: Settings) -> None:
    for key, seconds in (("time_budget", settings.time_budget_s), ("timeout", settings.timeout_s)):
        if seconds == 0:
            raise SettingError(key, "must be above 0. For no limit, leave the key out.")
    if settings.grace_s == 0:
        raise SettingError("grace", "must be above 0, or no trial could save its model. Try 30s.")
    if settings.max_steps is not None and settings.min_steps > settings.max_steps:
        raise SettingError(
            "min_steps", f"{settings.min_steps} is above max_steps, {settings.max_steps}. Lower it."
        )
    if settings.trials is not None and settings.trials > MAX_TRIALS:
        raise SettingError(
            "space", f"the grid has more than {MAX_TRIALS} points. Shrink it, or set trials to run a part."
        )
    if settings.stop is not None and not settings.stop.names:
        raise SettingError("stop", "names no metric. Write it like val/accuracy >= 0.99.")


def _check_space(settings: Settings) -> None:
    space = settings.space
    if space.grid_size is None and settings.searcher.name.lower() == "grid" and not space.finite:
        endless = next((f", and {each.name} has not" for each in space.parameters if not each.prior.size), "")
        raise SettingError(
            "searcher", f"a grid needs finitely many values{endless}. Use lists, step= or grid([...])."
        )
    for name in space.names:
        group = name
        while group := group.rpartition(".")[0]:
            if group not in space and space.constants.get(group) not in (None, {}):
                value = brief(space.constants[group])
                raise SettingError(
                    f"config.{group}",
                    f"would be replaced by the group that holds {name}. "
                    f"To pass both, move it to the space as {group}: [{value}]",
                )


def _check_initial(settings: Settings) -> None:
    space = settings.space
    for index, point in enumerate(settings.initial):
        key = f"initial[{index}]"
        seen = {**space.constants, **point}
        for name, value in point.items():
            if _may_be_asked(settings, name):
                continue
            if name not in space:
                advice = did_you_mean(name, space.names) or " Add it to the space, or remove it here."
                raise SettingError(f"{key}.{name}", f"is not a parameter.{advice}")
            prior = space[name].prior
            when = space[name].when
            if not prior.contains(value):
                raise SettingError(
                    f"{key}.{name}", f"{brief(value)} is not in {prior.text}. Change it, or widen the prior."
                )
            if when is not None and not when.holds(seen):
                raise SettingError(
                    f"{key}.{name}",
                    f"exists only when {when.text}. Give values that meet this, or remove it.",
                )
        drawn = set(space.names) - point.keys()
        for constraint in settings.param_constraints:
            if not constraint.names & drawn and constraint.fails(seen):
                raise SettingError(key, f"breaks the constraint {constraint.text}. Change or remove it.")


def _may_be_asked(settings: Settings, name: str) -> bool:
    """Without a space, only the running code knows its parameters."""
    return not settings.space.names and name not in settings.space.constants


def _check_baseline(settings: Settings) -> None:
    params = settings.baseline_params
    if params is None:
        return
    space = settings.space
    values = space.constants | params
    for name, value in params.items():
        if name not in space and name not in space.constants and not _may_be_asked(settings, name):
            advice = did_you_mean(name, [*space.names, *space.constants])
            advice = advice or " Add it to the space or to config, or remove it here."
            raise SettingError(f"baseline.{name}", f"is not a parameter.{advice}")
        if name in space and not isinstance(space[name].prior, Choices) and not is_number(value):
            raise SettingError(f"baseline.{name}", f"expected a number, got {brief(value)}.")
    active = (each.name for each in space.parameters if each.when is None or each.when.holds(values))
    if missing := [name for name in active if name not in params]:
        raise SettingError("baseline", f"lacks {', '.join(missing)}. Add the values that you use.")
    if not params:
        raise SettingError("baseline", "is empty. Give the values that you use, such as {lr: 0.001}.")
    if broken := next((each for each in settings.param_constraints if each.fails(values)), None):
        raise SettingError("baseline", f"breaks the constraint {broken.text}. Change one of them.")
    limit = settings.step_limit
    if limit in params and (type(steps := params[str(limit)]) is not int or steps < 1):
        raise SettingError(f"baseline.{limit}", "gives max_steps, so it must be a whole number of 1 or more.")


def _check_constraints(settings: Settings) -> None:
    space = settings.space
    for each in settings.param_constraints:
        if not each.names & set(space.names) and not each.holds(space.constants):
            raise SettingError("constraints", f"{each.text} is false for every trial. Change or remove it.")
    known = {*space.names, *space.constants}
    words = {
        value
        for each in space.parameters
        if isinstance(each.prior, Choices)
        for value in each.prior.values
        if isinstance(value, str)
    }
    metrics = {*settings.metrics, *(each.name for each in settings.objectives)}
    for each in settings.metric_constraints:
        for name in sorted(each.names - known - metrics):
            head, _, tail = name.partition("/")
            if head in known and (tail in known or re.fullmatch(r"[\d.]+", tail)):
                raise SettingError("constraints", f"{name} is read as one name. Write {head} / {tail}.")
            if name in words and each.names & known:
                raise SettingError("constraints", f'{name} is read as a name. Quote it: "{name}".')
            if near := difflib.get_close_matches(name, known, n=1, cutoff=0.75):
                message = f"constraints: {name} is no parameter, so it is taken for a metric."
                warnings.warn(f"{message} Did you mean {near[0]}?", HpodWarning, stacklevel=2)


def _check_command(settings: Settings) -> None:
    if settings.command is not None:
        if settings.run is not None:
            raise SettingError("command", "run is given too. Keep one of them.")
        names = {*settings.space.names, *flatten(settings.config, ".")}
        for each in settings.space.parameters:
            for value in each.prior.values if isinstance(each.prior, Choices) else ():
                names.update(flatten({each.name: value}, "."))
        with at_key("command"):
            check_command(settings.command, names)
        if settings.resume:
            with at_key("resume"):
                check_command(settings.resume, names)
    elif settings.resume and settings.run is not None:
        raise SettingError("resume", "adds arguments to a command. With run, use trial.track instead.")
    elif settings.metrics and settings.run is not None:
        raise SettingError("metrics", "reads the output of a command. With run, call hpod.report instead.")
    for name, pattern in settings.metrics.items():
        if not isinstance(pattern, str):
            raise SettingError("metrics", f"{name} needs a quoted pattern, such as 'val_loss={{float}}'.")
    MetricPatterns(settings.metrics)


def _check_resources(settings: Settings) -> None:
    resources = settings.resources
    gpus = resources.gpus
    if gpus is not None and gpus > 1 and gpus != int(gpus):
        raise SettingError(
            "resources.gpus", f"is a fraction below 1 or a whole count, got {gpus}. Try {math.ceil(gpus)}."
        )
    if resources.gpu_memory_bytes is not None and (gpus == 0 or resources.gpu_memory_bytes == 0):
        raise SettingError("resources.gpu_memory", "needs a GPU and a size above 0. Leave the key out.")
    if resources.distributed and resources.processes is None and gpus == 0:
        raise SettingError(
            "resources.distributed", "true means one process per GPU, and gpus is 0. Give a count instead."
        )


def _check_environment(settings: Settings) -> None:
    if settings.requirements is not None:
        with at_key("requirements"):
            parse_requirements(settings.requirements)
    if settings.python is None:
        return
    if not settings.python.strip():
        raise SettingError("python", "is empty. Name an interpreter or a conda environment, or leave it out.")
    if settings.python.endswith((".yml", ".yaml", ".txt", ".toml", ".lock")):
        raise SettingError(
            "python",
            f"names an interpreter or a conda environment that exists, and {settings.python} describes one. "
            "To have an environment built, use requirements.",
        )


def _check_surroundings(settings: Settings) -> None:
    for index, link in enumerate(settings.link or ()):
        path = PurePosixPath(link)
        if path.is_absolute() or link.startswith("~") or ".." in path.parts or not path.parts:
            raise SettingError(
                f"link[{index}]",
                f"{link} is not a relative path inside the code folder. "
                "What lies outside needs no link: open it by its absolute path.",
            )
    for name in settings.env:
        if not name or "=" in name:
            raise SettingError(f"env.{name}", "is not a variable's name. Write NAME: value.")
    texts = {
        "env": [*settings.env, *settings.env.values()],
        "command": settings.command,
        "resume": settings.resume,
        "link": settings.link,
        "python": [settings.python or ""],
    }
    for key, group in texts.items():
        if any("\0" in text for text in group or ()):
            raise SettingError(key, "holds a NUL character, which no process can be given. Remove it.")
