"""`command` experiments: the arguments of a trial's program."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from hpod.model.errors import InputError, did_you_mean
from hpod.model.names import flatten
from hpod.spec.places import is_within
from hpod.spec.values import brief, read_word, refuse_lookalikes

PATHS = ("config_file", "trial.dir", "trial.seed", "trial.checkpoint_dir")
_SPREADS = ("args", "overrides")
_BRACES = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|\{")
_SHELL = re.compile(r"&&?|\|\|?|;|<|[12&]?>>?(&[12])?")
_MISSING = object()


def split_command(line: str) -> tuple[str, ...]:
    """Split as a shell would. Since no shell runs it, what only a shell could do is refused."""
    try:
        words = shlex.split(line.replace("\\\n", " "))
    except ValueError as error:
        raise InputError(f"cannot be split into arguments: {str(error).lower()}. Check its quotes.") from None
    for word in words:
        refuse_lookalikes(word[:1])
        if _SHELL.fullmatch(word):
            raise InputError(
                f"{word} needs a shell, and none is used. Put the line in a script and run that; "
                "or, if it is an argument, write the command as a list."
            )
    if words and re.match(r"\w+=", words[0]):
        raise InputError(f"{words[0]} needs a shell, and none is used. Set variables under env.")
    return tuple(words)


def _placeholders(template: Sequence[str]) -> Iterator[str]:
    return (match[1] for word in template for match in _BRACES.finditer(word) if match[1] is not None)


def check_command(template: Sequence[str], names: Collection[str]) -> None:
    """Refuse the placeholders that no trial could fill, given the dotted names of what trials receive."""
    if not template or not template[0]:
        raise InputError("is empty. Write it like: python train.py {args}")
    for word in template:
        for match in _BRACES.finditer(word):
            name = match[1]
            if match[0] == "{":
                raise InputError(f"{brief(word)} has a brace that is not closed. Write {{{{ for a brace.")
            if name in _SPREADS and word != match[0]:
                raise InputError(f"{match[0]} becomes several arguments. Put spaces around it.")
            if name is None or name in _SPREADS + PATHS or any(is_within(each, name) for each in names):
                continue
            advice = did_you_mean(name, [*names, *_SPREADS, *PATHS]) or " Write {{ and }} for braces."
            if word[: match.start()].endswith("$"):
                advice = " No shell fills in variables here: read it in the program."
            raise InputError(f"{match[0]} is not a parameter, a constant or a placeholder.{advice}")


def build_command(template: Sequence[str], config: Mapping[str, Any], paths: Mapping[str, str]) -> list[str]:
    """A trial's arguments. A value is never split or expanded, whatever it holds.

    An argument whose value is null or inactive is left out, along with the `--option` before it.
    """
    placed = set(_placeholders(template)).difference(_SPREADS, PATHS)
    rest = {
        name: value
        for name, value in flatten(config, ".").items()
        if not any(name == each or (is_within(name, each) and _is_group(config, each)) for each in placed)
    }
    values = {name: _find(config, name) for name in placed} | dict(paths)
    arguments: list[str] = []
    for before, word in zip(("", *template), template, strict=False):
        names = list(_placeholders([word]))
        alone = len(names) == 1 and word == f"{{{names[0]}}}"
        if word == "{args}":
            arguments += (each for name, value in rest.items() for each in _option(name, value))
        elif word == "{overrides}":
            arguments += (f"{name}={_hydra(value)}" for name, value in rest.items())
        elif any(values[name] is None or values[name] is _MISSING for name in names):
            if alone and re.fullmatch(r"--?[^\W\d][^={}]*", before):
                arguments.pop()
        elif alone and isinstance(values[names[0]], list):
            arguments += map(_text, values[names[0]])
        else:
            arguments.append(
                _BRACES.sub(lambda match: match[0][0] if match[1] is None else _text(values[match[1]]), word)
            )
    return arguments


def _find(config: Mapping[str, Any], name: str) -> Any:
    if name in config:
        return config[name]
    for key, value in config.items():
        if isinstance(value, Mapping) and name.startswith(f"{key}."):
            found = _find(value, name.removeprefix(f"{key}."))
            if found is not _MISSING:
                return found
    return _MISSING


def _is_group(config: Mapping[str, Any], name: str) -> bool:
    return isinstance(_find(config, name), Mapping)


def _text(value: Any) -> str:
    if isinstance(value, (str, float)):
        return str(value)
    return json.dumps(value, ensure_ascii=False)


def _option(name: str, value: Any) -> list[str]:
    if value is None or value is False or value == {}:
        return []
    if value is True:
        return [f"--{name}"]
    return [f"--{name}", *map(_text, value)] if isinstance(value, list) else [f"--{name}={_text(value)}"]


def _hydra(value: Any) -> str:
    """A value in Hydra's override grammar, where bare text could be taken for a number or a sweep."""
    if isinstance(value, list):
        return f"[{','.join(map(_hydra, value))}]"
    if isinstance(value, Mapping):
        return f"{{{','.join(f'{key}:{_hydra(each)}' for key, each in value.items())}}}"
    if not isinstance(value, str):
        return _text(value)
    bare = re.fullmatch(r"[A-Za-z_/][\w./-]*", value, re.ASCII) and value.lower() not in ("inf", "nan")
    if bare and isinstance(read_word(value.lower()), str):
        return value
    # Hydra takes backslashes literally, except for those that lead up to a quote.
    escaped = re.sub(r"(\\*)('|\Z)", lambda match: match[1] * 2 + (match[2] and "\\'"), value)
    return f"'{escaped}'"
