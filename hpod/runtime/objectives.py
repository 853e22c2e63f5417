"""Telling a function that was written for Optuna, `objective(trial)`, from one that takes a config."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from hpod.runtime.job import Job


class StudyObjective(functools.partial[Any]):
    """An objective whose study lives in the script that submitted it. As a partial it keeps its name.

    It takes over the arguments of a partial that it is given, so `func` alone is not the objective.
    """

    host: str  # where that script runs
    directory: str
    names: list[str]  # of the values that it returns


def is_objective(function: Callable[..., Any], job: Job) -> bool:
    if isinstance(function, StudyObjective):
        return True
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return False
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    others = [each for each in parameters[1:] if each.kind not in variadic]
    if not parameters or any(each.default is each.empty or each.name == "trial" for each in others):
        return False
    first = parameters[0]
    names = getattr(getattr(inspect.unwrap(function), "__code__", None), "co_names", ())
    if "optuna" in str(first.annotation):
        return True
    if any(name.startswith("suggest_") for name in names):
        return "current_trial" not in names
    # It may leave the asking to other functions. With a space or constants, it may as well want a config.
    return first.name == "trial" and (not job.config or "optuna" in getattr(function, "__globals__", ()))
