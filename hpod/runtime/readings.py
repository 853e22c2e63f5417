"""How one parse read one of a trial's values. Whatever correct code might do counts as right."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from hpod.runtime.parses import Action, Parse
from hpod.spec.command import Passed
from hpod.spec.values import brief, is_number

_TRUE_TEXTS = ("true", "yes", "1")
_FALSE_TEXTS = ("false", "no", "off", "none", "0")
_IMPLIED_WORDS = ("size", "rate", "dim", "name", "type", "dir", "path", "file")
_BOOL_ADVICE = (
    "type=bool takes all but empty text for True. "
    "Use true and false, and add this to the experiment: booleans: {{{name}: True/}}"
)


@dataclass(frozen=True)
class Reading:
    got: Any
    error: str = ""  # the value plainly differs
    warning: str = ""


def read(passed: Passed, parse: Parse) -> Reading | None:
    """None if this parse knows nothing of the value."""
    if not passed.words:
        return _left_out(passed, parse)
    used = parse.used()
    for place, (action, texts) in enumerate(used):
        if _takes(passed, action, texts, parse):
            later = [each for each in used[place + 1 :] if each[0].dest == action.dest]
            replaced = _overridden(passed, action, texts, later) or _reset(passed, action, parse)
            return replaced or _abbreviated(passed, action) or _given(passed, action, texts)
    return None


def _takes(passed: Passed, action: Action, texts: list[str], parse: Parse) -> bool:
    if passed.option is None:
        return not action.options and action.stores and texts == list(passed.texts)
    is_known = any(passed.option in each.options for each in parse.actions)
    # A parser that leaves arguments over may take another's option for an abbreviation of its own.
    may_abbreviate = parse.is_strict and not is_known and passed.option.startswith("--")
    is_abbreviation = may_abbreviate and any(each.startswith(passed.option) for each in action.options)
    is_same_option = passed.option in action.options or is_abbreviation
    return is_same_option and bool(texts) == bool(passed.texts) and texts == list(passed.texts[: len(texts)])


def _abbreviated(passed: Passed, action: Action) -> Reading | None:
    """argparse takes --lr for --lr-decay if it has no --lr. --batch for --batch-size is meant, though."""
    if passed.option is None or passed.option in action.options:
        return None
    option = next(each for each in action.options if each.startswith(passed.option))
    rest = option.removeprefix(passed.option)
    if not rest.startswith(("-", "_")) or rest[1:] in _IMPLIED_WORDS or isinstance(passed.value, bool):
        return None
    warning = (
        f"The program has no {passed.option}, so argparse takes it for {option}. Give the parameter the full "
        "name of the option that you mean."
    )
    return Reading(action.value, warning=warning)


def _overridden(
    passed: Passed, action: Action, texts: list[str], later: list[tuple[Action, list[str]]]
) -> Reading | None:
    if not later or not action.stores or not action.options:
        return None
    last, last_texts = later[-1]
    if not last.stores or not last.options or last_texts in (texts, []):
        return None
    again = " ".join([last.options[-1], *last_texts])
    return _differs(passed, action, f"A later argument, read as {again}, replaces it. Remove or rename one.")


def _reset(passed: Passed, action: Action, parse: Parse) -> Reading | None:
    """A subcommand's default replaces what the main parser has read for the same dest."""
    is_plain = action.stores and action.converter in ("int", "float") and is_number(passed.value)
    if not is_plain or not is_number(action.value) or math.isclose(action.value, passed.value):
        return None
    others = [each for each in parse.actions if each.dest == action.dest and each is not action]
    if not any(each.default == action.value for each in others):
        return None
    return _differs(passed, action, "The subcommand's default replaces it. Put it after the subcommand.")


def _given(passed: Passed, action: Action, texts: list[str]) -> Reading:
    value = passed.value
    got = action.value
    if action.is_switch and isinstance(value, bool):
        if _same_name(action.dest, passed.name) and isinstance(got, bool) and got != value:
            return _differs(passed, action, _switch_advice(passed.name, [action]))
    elif action.stores and isinstance(value, bool):
        return _given_boolean(passed, action)
    elif action.stores:
        if len(texts) < len(passed.texts) and not any(each.startswith("--") for each in passed.texts):
            return _differs(passed, action, f'Add nargs="+" to {passed.option} in the program.')
        if action.converter == "bool" and got is True and "".join(texts).lower() in (*_FALSE_TEXTS, "0.0"):
            return _differs(passed, action, _BOOL_ADVICE.format(name=passed.name))
        if action.converter in ("list", "tuple") and not isinstance(value, str) and len(texts) == 1:
            advice = f'type={action.converter} splits text into characters. Use nargs="+" in the program.'
            return _differs(passed, action, advice)
    return Reading(got)


def _given_boolean(passed: Passed, action: Action) -> Reading:
    got = action.value
    is_own = _same_name(action.dest, passed.name) or _same_name(action.dest, passed.option or "")
    # A converter with a dest of another name, such as --no-x to x, may well invert the value.
    if _is_flag(got) and bool(got) != passed.value and (is_own or action.converter != "custom"):
        return _differs(passed, action, _word_advice(passed, action))
    if passed.value is False and isinstance(got, str) and got and isinstance(action.default, bool):
        warning = (
            f"The program reads {passed.name} as the text {brief(got)}, which Python takes for true, since "
            f"{passed.option} has no type. Add this to the experiment: booleans: {{{passed.name}: True/}}"
        )
        return Reading(got, warning=warning if action.converter == "str" else "")
    return Reading(got)


def _left_out(passed: Passed, parse: Parse) -> Reading | None:
    if parse.is_launcher:
        return None
    by_dest = [each for each in parse.actions if each.options and _same_name(each.dest, passed.name)]
    by_option = [each for each in parse.actions if passed.option in each.options]
    action = next((each for each in (*by_option, *by_dest) if each.has_value), None)
    if action is None:
        return None
    got = action.value
    if passed.value is None:
        return (
            _default_instead(passed, action)
            if got not in (None, "", []) and got is not False
            else Reading(got)
        )
    siblings = [each for each in parse.actions if each.dest == action.dest]
    if action.is_switch and isinstance(got, bool):
        if action in by_dest:
            differs = got != passed.value
        else:
            # With a dest of another name, all that is known is that the switch would change nothing.
            is_set_by_another = any(each.dest == action.dest for each, _ in parse.used())
            differs = got == _set_by(action, passed.option) and not is_set_by_another
        return _differs(passed, action, _switch_advice(passed.name, siblings)) if differs else Reading(got)
    if action.stores and action in by_dest:
        if _is_flag(got) or (isinstance(got, str) and got.lower() in _TRUE_TEXTS):
            differs = bool(got) != passed.value
            return _differs(passed, action, _word_advice(passed, action)) if differs else Reading(got)
        if got and str(got).lower() not in _FALSE_TEXTS:
            return _default_instead(passed, action)
    return Reading(got)


def _default_instead(passed: Passed, action: Action) -> Reading:
    option = action.options[-1]
    warning = (
        f"Nothing is passed when {passed.name} is {brief(passed.value)}, so the program uses its default, "
        f"{_show(action.value)}. List that value instead, or put {option}={{{passed.name}!s}} in the command "
        f"to pass {passed.value}."
    )
    return Reading(action.value, warning=warning)


def _differs(passed: Passed, action: Action, advice: str) -> Reading:
    given = " ".join(passed.words) or "no argument"
    error = (
        f"{passed.name} is {brief(passed.value)} in this trial, but from {given} the program read "
        f"{action.dest}={_show(action.value)}. {advice}"
    )
    return Reading(action.value, error=error)


def _switch_advice(name: str, actions: list[Action]) -> str:
    switches = {
        _set_by(each, option): option for each in actions if each.is_switch for option in each.options
    }
    if len(switches) == 1 and actions[0].default in switches:
        return "Its switch only sets the default again. Use argparse.BooleanOptionalAction in the program."
    if switches.get(False) == f"--{name}" and not _same_name(actions[0].dest, name):
        switches = {not value: option for value, option in switches.items()}
    spelling = f"{switches.get(True, '')}/{switches.get(False, '')}"
    return f"Add this to the experiment: booleans: {{{name}: {spelling}}}"


def _word_advice(passed: Passed, action: Action) -> str:
    if action.converter == "bool":
        return _BOOL_ADVICE.format(name=passed.name)
    words = "True/False"
    if action.converter == "int":
        words = "1/0"
    elif passed.texts in (("True",), ("False",)):
        words = "true/false"
    return f"Add the words that it knows to the experiment, such as: booleans: {{{passed.name}: {words}}}"


def _set_by(action: Action, option: str | None) -> Any:
    if action.kind == "BooleanOptionalAction":
        return not (option or "").lstrip("-").rpartition(".")[2].startswith("no-")
    return action.const


def _is_flag(value: Any) -> bool:
    return isinstance(value, int) and value in (0, 1)


def _same_name(dest: str, name: str) -> bool:
    return dest.replace("-", "_") == name.lstrip("-").replace("-", "_")


def _show(value: Any) -> str:
    return str(value["repr"]) if isinstance(value, dict) else repr(value)
