"""Searchers and schedulers by name. Nothing here imports one before it is asked for."""

from __future__ import annotations

import inspect
from typing import Any, TypeVar

from hpod.model.errors import InputError, did_you_mean
from hpod.model.plugins import Problem, Scheduler, Searcher
from hpod.model.registry import Factory, Registry
from hpod.model.units import count
from hpod.spec.places import SettingError
from hpod.spec.settings import Plugin, Settings

T = TypeVar("T", Searcher, Scheduler)

searchers = Registry(
    "searcher",
    "hpod.searchers",
    {
        "auto": "hpod.search.sampling:RandomSearcher",
        "random": "hpod.search.sampling:RandomSearcher",
        "grid": "hpod.search.sampling:GridSearcher",
    },
)
schedulers = Registry(
    "scheduler",
    "hpod.schedulers",
    {
        "auto": "hpod.search.halving:Asha",
        "none": "hpod.search.halving:NoScheduler",
        "asha": "hpod.search.halving:Asha",
    },
)


def register_hpo(name: str, factory: Factory, override: bool = False) -> None:
    """Let `searcher: NAME` mean `factory(**options)`. A taken name warns and stays, unless `override`."""
    searchers.register(name, factory, override)


def register_scheduler(name: str, factory: Factory, override: bool = False) -> None:
    """Let `scheduler: NAME` mean `factory(**options)`. A taken name warns and stays, unless `override`."""
    schedulers.register(name, factory, override)


def make_searcher(settings: Settings) -> Searcher:
    return _make(searchers, settings.searcher, Searcher)


def make_scheduler(settings: Settings) -> Scheduler:
    scheduler = _make(schedulers, settings.scheduler, Scheduler)
    if _is(schedulers, settings.scheduler, "auto") and (why := _why_no_stopping(settings)):
        from hpod.search.halving import NoScheduler

        return NoScheduler(why)
    return scheduler


def describe_searcher(settings: Settings) -> str:
    """A line for the plan. A user's plug-in is not run for it, nor is its module imported."""
    if not searchers.is_built_in(settings.searcher.name):
        return _foreign(searchers, settings.searcher)
    searcher = make_searcher(settings)
    searcher.setup(_problem(settings))
    text = f"{settings.searcher.name.lower()}: {searcher.describe()}"
    if settings.initial:
        text += f"; {count(len(settings.initial), 'given configuration')} first"
    return text


def describe_scheduler(settings: Settings) -> str:
    """A line for the plan, with the rungs. A user's plug-in is not run for it, nor is its module imported."""
    if not schedulers.is_built_in(settings.scheduler.name):
        return _foreign(schedulers, settings.scheduler)
    scheduler = make_scheduler(settings)
    scheduler.setup(_problem(settings), ())
    return f"{settings.scheduler.name.lower()}: {scheduler.describe()}"


def _problem(settings: Settings) -> Problem:
    limits = (settings.trials, settings.max_steps, settings.min_steps)
    return Problem(settings.space, settings.objectives, settings.seed or 0, *limits, allows=settings.allows)


def _is(registry: Registry, plugin: Plugin, name: str) -> bool:
    return plugin.name.lower() == name and registry.is_built_in(name)


def _why_no_stopping(settings: Settings) -> str:
    if settings.max_steps is None:
        return "max_steps is not set"
    if settings.space.grid_size is not None or _is(searchers, settings.searcher, "grid"):
        return "a grid is run in full"
    if len(settings.objectives) > 1:
        return "there are several objectives"
    return ""


def _foreign(registry: Registry, plugin: Plugin) -> str:
    if ":" not in plugin.name and plugin.name.lower() not in registry.names():
        _find(registry, plugin)
    options = ", ".join(f"{name}={value!r}" for name, value in plugin.options.items())
    return f"{plugin.name}({options})" if options else plugin.name


def _find(registry: Registry, plugin: Plugin) -> Factory:
    try:
        return registry.get(plugin.name)
    except InputError as error:
        raise SettingError(registry.noun, str(error)) from None


def _make(registry: Registry, plugin: Plugin, base: type[T]) -> T:
    made: Any = _find(registry, plugin)
    if callable(made) and not isinstance(made, base):
        _check_options(registry.noun, plugin, made)
        made = made(**plugin.options)
    if not isinstance(made, base):
        raise SettingError(
            registry.noun, f"{plugin.name} gave a {type(made).__name__}. Subclass hpod.{base.__name__}."
        )
    return made


def _check_options(noun: str, plugin: Plugin, factory: Factory) -> None:
    try:
        signature = inspect.signature(factory)
    except (TypeError, ValueError):
        return
    if all(each.kind is not each.VAR_KEYWORD for each in signature.parameters.values()):
        known = list(signature.parameters)
        for option in sorted(plugin.options.keys() - known):
            advice = f" It takes {', '.join(known)}." if known else " It takes none."
            raise SettingError(
                f"{noun}.{option}", f"{plugin.name} has no such option.{did_you_mean(option, known)}{advice}"
            )
    try:
        signature.bind(**plugin.options)
    except TypeError as error:
        raise SettingError(noun, f"{plugin.name} is {error}. Write {{name: .., option: ..}}.") from None
