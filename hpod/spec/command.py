"""`command` experiments: the arguments of a trial's program."""

from __future__ import annotations

import decimal
import json
import math
import re
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hpod.model.errors import InputError, did_you_mean
from hpod.model.kinds import as_json
from hpod.model.names import ABSENT, find, flatten
from hpod.spec.booleans import SWITCH, WORDS, Spelling, spelling_of
from hpod.spec.places import is_within
from hpod.spec.values import brief, read_word, refuse_lookalikes

PATHS = ("config_file", "trial.dir", "trial.seed", "trial.checkpoint_dir")
VARIABLE = re.compile(r"\$\{(\w+)\}")
_SPREADS = ("args", "overrides")
_BRACES = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|\{")
_SHELL = re.compile(r"&&?|\|\|?|;|<|[12&]?>>?(&[12])?")
_AS_PYTHON = "!s"
_OPTION = re.compile(r"--?[^\W\d][^={}]*")
_WHOLE = re.compile(rf"(?:(?P<option>{_OPTION.pattern})=)?\{{(?P<field>[^{{}}]+)\}}")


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


def placeholders(template: Sequence[str]) -> Iterator[str]:
    return (_name(field) for word in template for field in _fields(word))


def _fields(word: str) -> list[str]:
    """What stands in each pair of braces."""
    return [match[1] for match in _BRACES.finditer(word) if match[1] is not None]


def _name(field: str) -> str:
    return field.removesuffix(_AS_PYTHON)


def check_command(template: Sequence[str], names: Collection[str]) -> None:
    """Refuse the placeholders that no trial could fill, given the dotted names of what trials receive."""
    if not template or not template[0]:
        raise InputError("is empty. Write it like: python train.py {args}")
    for word in template:
        for match in _BRACES.finditer(word):
            name = match[1] and _name(match[1])
            if match[0] == "{":
                raise InputError(f"{brief(word)} has a brace that is not closed. Write {{{{ for a brace.")
            if name in _SPREADS and name != match[1]:
                raise InputError(f"{match[0]} is not a placeholder. Only a parameter or a constant takes !s.")
            if name in _SPREADS and word != match[0]:
                raise InputError(f"{match[0]} becomes several arguments. Put spaces around it.")
            if name is None or name in _SPREADS + PATHS or any(is_within(each, name) for each in names):
                continue
            follows_dollar = word[: match.start()].endswith("$")
            if follows_dollar and VARIABLE.fullmatch(f"${match[0]}") and name.isupper():
                continue
            advice = did_you_mean(name, [*names, *_SPREADS, *PATHS]) or " Write {{ and }} for braces."
            if follows_dollar:
                advice = " No shell runs here, and the worker fills in only ${NAME} in capitals."
            raise InputError(f"{match[0]} is not a parameter, a constant or a placeholder.{advice}")


def fill_variables(
    template: Sequence[str], names: Collection[str], value_of: Callable[[str], str]
) -> list[str]:
    """Replace each `${NAME}` that is none of the trial's `names`. Braces keep their meaning in the result."""

    def value(match: re.Match[str]) -> str:
        if not is_variable(match[1], names):
            return match[0]
        return value_of(match[1]).replace("{", "{{").replace("}", "}}")

    return [VARIABLE.sub(value, word) for word in template]


def is_variable(name: str, names: Collection[str]) -> bool:
    return name.isupper() and not any(is_within(each, name) for each in names)


@dataclass(frozen=True)
class Passed:
    """How one value stands on the command line."""

    name: str
    value: Any
    words: tuple[str, ...] = ()  # none: it is left out
    option: str | None = None  # the one that it has, or would have; None for a positional argument
    texts: tuple[str, ...] = ()  # what the option is given


def build_command(
    template: Sequence[str], config: Mapping[str, Any], paths: Mapping[str, str], booleans: Any = None
) -> list[str]:
    """A trial's arguments. A value is never split or expanded, whatever it holds.

    An argument whose value is null or inactive is left out, along with the `--option` before it.
    """
    return _Builder(template, config, paths, booleans).arguments


def passed_values(template: Sequence[str], config: Mapping[str, Any], booleans: Any = None) -> list[Passed]:
    """The values that are options or whole arguments, and those that are left out though they are active."""
    return _Builder(template, config, dict.fromkeys(PATHS, ""), booleans).passed


class _Builder:
    def __init__(
        self, template: Sequence[str], config: Mapping[str, Any], paths: Mapping[str, str], booleans: Any
    ) -> None:
        self.arguments: list[str] = []
        self.passed: list[Passed] = []
        self._booleans = booleans
        placed = set(placeholders(template)).difference(_SPREADS, PATHS)
        self._values = {name: find(config, name) for name in placed} | dict(paths)
        groups = [name for name in placed if isinstance(self._values[name], Mapping)]
        self._rest = {
            name: value
            for name, value in flatten(config, ".").items()
            if name not in placed and not any(is_within(name, each) for each in groups)
        }
        for before, word in zip(("", *template), template, strict=False):
            self._add_word(word, before if _OPTION.fullmatch(before) else None)

    def _add(self, passed: Passed) -> None:
        self.arguments += passed.words
        if passed.value is not ABSENT and passed.name not in PATHS:
            self.passed.append(passed)

    def _add_word(self, word: str, option_before: str | None) -> None:
        whole = _WHOLE.fullmatch(word)
        if word == "{args}":
            for name, value in self._rest.items():
                self._add(self._as_option(name, value))
        elif word == "{overrides}":
            self.arguments += (f"{name}={_hydra(as_json(value))}" for name, value in self._rest.items())
        elif whole and whole["option"]:
            self._add(self._joined(whole["option"], whole["field"]))
        elif whole:
            self._add_alone(whole["field"], option_before)
        elif not any(map(self._is_left_out, _fields(word))):
            self.arguments.append(
                _BRACES.sub(lambda match: match[0][0] if match[1] is None else self._fill(match[1]), word)
            )

    def _as_option(self, name: str, value: Any) -> Passed:
        option = f"--{name}"
        spelling = spelling_of(name, self._booleans) or SWITCH
        if value is None or value == {}:
            return Passed(name, None if value is None else ABSENT, option=option)
        if isinstance(value, bool) and spelling.is_switch:
            return _as_switch(name, value, spelling)
        if isinstance(listed := as_json(value), list):
            texts = tuple(map(_separate, listed))
            return Passed(name, value, (option, *texts), option, texts)
        text = spelling.write(name, value) if isinstance(value, bool) else _text(value)
        return Passed(name, value, (f"{option}={text}",), option, (text,))

    def _joined(self, option: str, field: str) -> Passed:
        name = _name(field)
        if self._is_left_out(field):
            return Passed(name, self._values[name], option=option)
        text = self._fill(field)
        return Passed(name, self._values[name], (f"{option}={text}",), option, (text,))

    def _add_alone(self, field: str, option: str | None) -> None:
        name = _name(field)
        value = self._values[name]
        spelling = spelling_of(name, self._booleans)
        if isinstance(value, bool) and field == name and spelling and spelling.is_switch:
            # After an option the value is that option's, unless the switches are this parameter's own.
            is_own = isinstance(self._booleans, Mapping)
            if is_own and option in (f"--{name}", spelling.write(name, True)):
                self.arguments.pop()
            if is_own or option is None:
                self._add(_as_switch(name, value, spelling))
                return
        if option:
            self.arguments.pop()
        if self._is_left_out(field):
            self._add(Passed(name, value, option=option))
        elif value == -math.inf and option and option.startswith("--"):
            self._add(self._joined(option, field))
        else:
            texts = self._separate_texts(field)
            self._add(Passed(name, value, (option, *texts) if option else texts, option, texts))

    def _separate_texts(self, field: str) -> tuple[str, ...]:
        value = as_json(self._values[_name(field)])
        if isinstance(value, list) and not field.endswith(_AS_PYTHON):
            return tuple(map(_separate, value))
        return (_separate(value) if isinstance(value, float) else self._fill(field),)

    def _is_left_out(self, field: str) -> bool:
        value = self._values[_name(field)]
        return value is ABSENT or (value is None and not field.endswith(_AS_PYTHON))

    def _fill(self, field: str) -> str:
        name = _name(field)
        value = self._values[name]
        if field.endswith(_AS_PYTHON):
            return str(value)
        if isinstance(value, bool):
            spelling = spelling_of(name, self._booleans) or WORDS
            return (WORDS if spelling.is_switch else spelling).write(name, value)
        return _text(value)


def _as_switch(name: str, value: bool, spelling: Spelling) -> Passed:
    switch = spelling.write(name, value)
    if not switch:
        return Passed(name, value, option=spelling.write(name, not value))
    option, equals, text = switch.partition("=")
    return Passed(name, value, (switch,), option, (text,) if equals else ())


def _text(value: Any) -> str:
    value = as_json(value)
    if isinstance(value, (str, float)):
        return str(value)
    return json.dumps(value, ensure_ascii=False)


def _separate(value: Any) -> str:
    """An argument of its own. argparse takes -1e-05 for an option, and -0.00001 for a number."""
    text = _text(value)
    if isinstance(value, float) and value < 0 and "e" in text:
        digits = format(decimal.Decimal(text), "f")
        return digits if "." in digits else f"{digits}.0"
    return text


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
