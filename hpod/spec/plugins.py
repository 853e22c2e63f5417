"""A plug-in's options, checked against what its factory takes."""

from __future__ import annotations

import inspect

from hpod.model.errors import did_you_mean
from hpod.model.registry import Factory
from hpod.spec.places import SettingError
from hpod.spec.sections import Plugin


def check_options(key: str, plugin: Plugin, factory: Factory) -> None:
    """`key` is where the experiment file names the plug-in."""
    try:
        signature = inspect.signature(factory)
    except (TypeError, ValueError):
        return
    if all(each.kind is not each.VAR_KEYWORD for each in signature.parameters.values()):
        known = list(signature.parameters)
        for option in sorted(plugin.options.keys() - known):
            advice = f"{did_you_mean(option, known)} It takes {', '.join(known) or 'none'}."
            raise SettingError(f"{key}.{option}", f"{plugin.name} has no such option.{advice}")
    try:
        signature.bind(**plugin.options)
    except TypeError as error:
        advice = f"Write {{name: {plugin.name}, OPTION: ..}}."
        raise SettingError(key, f"{plugin.name} is {error}. {advice}") from None
