"""The options of each kind of parser in one form, whose fields `hpod.local.from_script.options` explains."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any

_WORDS = (("True", "False"), ("true", "false"), ("1", "0"), ("yes", "no"), ("True", ""))
_POSITIONAL = "it has no name on the command line"
_UNKNOWN = "hpod does not know how to pass it"


def of_argparse(parsers: list[Any], values: dict[str, Any]) -> list[dict[str, Any]]:
    options = []
    for parser in parsers:
        by_dest: dict[str, list[Any]] = {}
        for action in parser._actions:
            if action.dest in values and action.nargs not in ("A...", "..."):
                by_dest.setdefault(action.dest, []).append(action)
        is_leading = any(each.nargs in ("A...", "...") for each in parser._actions)
        for dest, actions in by_dest.items():
            option = _argparse_option(dest, actions, values[dest])
            if is_leading and parser is not parsers[0]:
                option["fixed"] = "it lies between two subcommands"
            options.append({**option, "is_leading": is_leading})
    return options


def _argparse_option(dest: str, actions: list[Any], value: Any) -> dict[str, Any]:
    action = next((each for each in actions if each.nargs != 0), actions[0])
    flags = [flag for each in actions for flag in each.option_strings]
    help_text = re.sub(r"%\(default\)\w", lambda _: str(action.default), action.help or "")
    option = _option(dest, action.option_strings, value, help_text.replace("%%", "%"), action.choices)
    if not flags:
        return {**option, "fixed": _POSITIONAL}
    if action.nargs == 0:
        switches = {}
        for each in actions:
            if type(each).__name__ == "BooleanOptionalAction":
                switches[True] = _main_flag(each.option_strings[:1])
                switches[False] = f"--no-{switches[True][2:]}"
            elif isinstance(each.const, bool):
                switches[each.const] = _main_flag(each.option_strings)
        return _switch(option, dest, flags, switches, action.default)
    if type(action).__name__ in ("_AppendAction", "_ExtendAction"):
        return {**option, "fixed": _UNKNOWN}
    if isinstance(value, (list, tuple)) and action.nargs in (None, "?"):
        return {**option, "fixed": _UNKNOWN}
    converter = action.type if callable(action.type) else str
    if isinstance(value, bool) or converter is bool or "bool" in getattr(converter, "__name__", ""):
        return {**option, **_words(converter)}
    if converter in (int, float):
        return {**option, "type": converter.__name__}
    if converter is str and option["type"] in ("int", "float"):
        return {**option, "fixed": "it has no type=, so the script would get text"}
    return {**option, "type": "str"} if converter is str and value is None else option


def of_click(context: Any) -> list[dict[str, Any]]:
    root = context.find_root()
    leading = [] if root is context else [{**each, "is_leading": True} for each in of_click(root)]
    parameters = [each for each in context.command.params if each.name in context.params]
    return leading + [_click_option(each, context.params[each.name]) for each in parameters]


def _click_option(parameter: Any, value: Any) -> dict[str, Any]:
    kind = getattr(parameter, "type", None)
    flags = [each for each in parameter.opts if each.startswith("-")]
    choices = getattr(kind, "choices", None)
    option = _option(parameter.name, flags, value, getattr(parameter, "help", None) or "", choices)
    if not flags:
        return {**option, "fixed": _POSITIONAL}
    if getattr(parameter, "is_bool_flag", False):
        if parameter.secondary_opts:
            switches = {True: _main_flag(flags), False: _main_flag(parameter.secondary_opts)}
            return _switch(option, parameter.name, flags + parameter.secondary_opts, switches, None)
        sets = bool(getattr(parameter, "flag_value", True))
        default = parameter.default if isinstance(parameter.default, bool) else False
        return _switch(option, parameter.name, flags, {sets: _main_flag(flags)}, default)
    if parameter.multiple or getattr(parameter, "is_flag", False) or getattr(parameter, "count", False):
        return {**option, "fixed": _UNKNOWN}
    name = getattr(kind, "name", "").partition(" ")[0]
    option["type"] = {"integer": "int", "float": "float", "boolean": "bool", "text": "str"}.get(
        name, option["type"]
    )
    limited = kind if hasattr(kind, "min") else parameter
    option["low"] = getattr(limited, "min", None)
    option["high"] = getattr(limited, "max", None)
    option["is_open"] = getattr(kind, "min_open", False) or getattr(kind, "max_open", False)
    return {**option, "booleans": "True/False"} if option["type"] == "bool" else option


def of_tyro(parsers: list[Any], values: dict[str, Any]) -> list[dict[str, Any]]:
    arguments = [each for parser in parsers for each in parser.args if not _is_hidden(each)]
    has_subcommand = any(each.subcommand_prefix for each in arguments)
    return [
        {**_tyro_option(each, values), "is_leading": has_subcommand and not each.subcommand_prefix}
        for each in arguments
    ]


def _is_hidden(argument: Any) -> bool:
    return sys.modules["tyro.conf"].Suppress in argument.field.markers


def _tyro_option(argument: Any, values: dict[str, Any]) -> dict[str, Any]:
    lowered = argument.lowered
    field = argument.field
    names = getattr(lowered, "name_or_flags", None) or [lowered.name_or_flag]  # one, before tyro 0.9
    flags = [each for each in names if each.startswith("-")]
    given = values.get(lowered.dest)
    convert = lowered.instance_from_str if hasattr(lowered, "instance_from_str") else lowered.instantiator
    value = convert(given) if isinstance(given, (list, bool)) else field.default
    help_text = field.helptext() if callable(field.helptext) else field.helptext
    option = _option(field.intern_name, flags, value, help_text or "", lowered.choices)
    if not flags:
        return {**option, "fixed": _POSITIONAL}
    action = getattr(lowered.action, "__name__", lowered.action)  # a class, before tyro 1.0
    if lowered.is_fixed() or action in ("count", "append"):
        return {**option, "fixed": _UNKNOWN}
    if action:
        flag = _main_flag(flags)
        inverse = re.sub(r"^(.*\.|--)", r"\1no-", flag)
        switches = {"store_true": {True: flag}, "store_false": {False: flag}}
        pair = switches.get(action, {True: flag, False: inverse})
        return _switch(option, option["name"], [*flags, inverse], pair, field.default)
    if isinstance(value, bool):
        return {**option, "booleans": "True/False", "choices": []}
    if type(value).__module__ != "builtins" and hasattr(type(value), "__members__"):
        option["value"] = value.name  # tyro takes an enum by its name
    for name in ("int", "float"):
        option["type"] = name if name.upper() in (lowered.metavar or "") else option["type"]
    return option


def of_hydra(config: Any) -> list[dict[str, Any]]:
    values = sys.modules["omegaconf"].OmegaConf.to_container(config, resolve=False)
    values.pop("hydra", None)
    return of_config(values)


def of_config(config: dict[Any, Any], prefix: str = "") -> list[dict[str, Any]]:
    options = []
    for key, value in config.items():
        if isinstance(value, dict) and value:
            options += of_config(value, f"{prefix}{key}.")
        elif not str(key).startswith("_"):
            option = _option(f"{prefix}{key}", [], value, "", None)
            option["type"] = "number" if option["type"] == "int" else option["type"]
            if isinstance(value, str) and ("${" in value or value == "???"):
                option["fixed"] = "it follows from other values" if "${" in value else "it has no value"
            options.append(option)
    return options


def _option(
    dest: str, flags: list[str], value: Any, help_text: str, choices: Iterable[Any] | None
) -> dict[str, Any]:
    value = _plain(value)
    return {
        "name": _main_flag(flags).lstrip("-") if flags else dest,
        "flag": _main_flag(flags) if flags else "",
        "aliases": list(flags),
        "value": value,
        "type": type(value).__name__ if isinstance(value, (bool, int, float, str, list)) else "",
        "help": "" if help_text == "==SUPPRESS==" else " ".join(help_text.split()),
        "choices": _plain(list(choices)) if isinstance(choices, (list, tuple, dict, type({}.keys()))) else [],
    }


def _main_flag(flags: list[str]) -> str:
    return next((each for each in flags if each.startswith("--")), flags[0])


def _switch(
    option: dict[str, Any], dest: str, flags: list[str], switches: dict[bool, str], default: Any
) -> dict[str, Any]:
    """It is named after what it sets, so that true in the experiment file is true in the script."""
    if not switches:
        return {**option, "fixed": _UNKNOWN}
    if len(switches) == 1 and default in switches:
        return {**option, "fixed": "its switch only sets the default again"}
    if len(switches) == 1 and option["value"] is None:
        option["value"] = False in switches
    name = switches[True].lstrip("-") if True in switches else dest
    spelling = f"{switches.get(True, '')}/{switches.get(False, '')}"
    return {**option, "name": name, "aliases": flags, "type": "bool", "choices": [], "booleans": spelling}


def _words(converter: Callable[[str], Any]) -> dict[str, Any]:
    """The script's own converter is asked which words it takes for true and false."""
    for true, false in _WORDS:
        with contextlib.suppress(Exception):
            if converter(true) and not converter(false):
                return {"type": "bool", "choices": [], "booleans": f"{true}/{false}"}
    return {"fixed": _UNKNOWN}


def _plain(value: Any) -> Any:
    if hasattr(type(value), "__members__"):
        value = value.value
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, (list, tuple)):
        return [_plain(each) for each in value]
    return {"repr": repr(value)[:200]}
