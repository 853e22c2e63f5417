"""The prior that was meant, where one is written in another tuner's way or in none."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from hpod.spec.values import brief, is_number, read_word

_NUMBER = r"[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
_BOUNDS = re.compile(
    rf"\(\s*({_NUMBER})\s*,\s*({_NUMBER})\s*\)|({_NUMBER})\s*(?:\.\.\.?|to|-|:|~)\s*({_NUMBER})"
)
_LOW = ("low", "min", "lower", "minval", "min_value", "start")
_HIGH = ("high", "max", "upper", "maxval", "max_value", "stop", "end")
_PAIR = ("bounds", "range", "_value")
_LISTS = ("values", "choices", "grid_search")
_LAW = ("distribution", "type", "_type", "scale", "sampling", "prior", "dtype", "value_type")
_LOG = ("log", "log_scale", "logscale")
_WHOLE = ("discrete", "int", "integer")
_STEP = ("step", "q")
_KNOWN = frozenset((*_LOW, *_HIGH, *_PAIR, *_LISTS, *_LAW, *_LOG, *_WHOLE, *_STEP, "probabilities", "when"))


def for_text(written: Any, priors: Collection[str]) -> str:
    """A sentence for a value that stands where a prior belongs."""
    text = written.strip() if isinstance(written, str) else ""
    call = re.fullmatch(r"([A-Za-z_]+)[\s:=\[{<]+([^\[\]{}<>]+)[\]}>]?", text)
    if call and (name := call[1].lower().replace("_", "")) in priors:
        words = re.split(r"\s*,\s*" if "," in call[2] else r"\s+", call[2].strip())
        if name in ("choices", "grid"):
            return f"Write {name}([{', '.join(words)}])."
        return f"Write {name}({', '.join(_number(read_word(each), 'log' in name) for each in words)})."
    if bounds := _BOUNDS.fullmatch(text):
        low, high = (read_word(each) for each in bounds.groups() if each)
        return f"For a range write {_range(low, high, {})}, and for two choices [{low}, {high}]."
    if "," in text:
        return f"For choices write [{text.strip('()')}]."
    return f"For a constant write [{brief(written)}], or move it to config."


def for_options(kind: str, positional: Sequence[Any], keywords: Mapping[str, Any]) -> str:
    """A sentence to append, for a range with another tuner's options. Otherwise nothing."""
    if not kind.endswith("uniform") or not keywords.keys() <= _KNOWN:
        return ""
    bounds = dict(zip(("low", "high"), positional, strict=False))
    prior = _from_bounds({"log": kind == "loguniform", "_type": "float", **bounds, **keywords})
    return f" Write {prior}." if prior else ""


def for_mapping(written: Mapping[Any, Any]) -> str | None:
    """The prior that a mapping describes. None if it can be a group of parameters."""
    if list(written) == ["value"] and not _may_be_prior(written["value"]):
        return f"[{brief(written['value'])}]"
    if not written.keys() <= _KNOWN:
        return None
    if any(_may_be_prior(each) for key, each in written.items() if key in (*_LAW, *_LOW, *_HIGH, *_STEP)):
        return None
    is_choice = "choice" in _law(written)
    listed = _first(written, (*_LISTS, "_value") if is_choice else _LISTS)
    if isinstance(listed, list):
        return f"grid({brief(listed)})" if "grid_search" in written else brief(listed)
    return _from_bounds(written)


def _may_be_prior(value: Any) -> bool:
    return isinstance(value, (list, dict)) or (isinstance(value, str) and "(" in value)


def _first(options: Mapping[Any, Any], names: Sequence[str]) -> Any:
    return next((options[each] for each in names if each in options), None)


def _law(options: Mapping[Any, Any]) -> str:
    return " ".join(str(options[each]) for each in _LAW if each in options).lower()


def _from_bounds(options: Mapping[Any, Any]) -> str | None:
    pair = _first(options, _PAIR) if _law(options) else None
    if not isinstance(pair, list) or len(pair) != 2:
        pair = [_first(options, _LOW), _first(options, _HIGH)]
    return _range(pair[0], pair[1], options) if all(map(is_number, pair)) else None


def _range(low: float, high: float, options: Mapping[Any, Any]) -> str:
    law = _law(options)
    log = "log" in law or bool(_first(options, _LOG))
    is_implied_whole = not law and isinstance(low, int) and isinstance(high, int) and high - low > 1
    arguments = [_number(low, log), _number(high, log)]
    if "int" in law or _first(options, _WHOLE) or is_implied_whole:
        arguments.append("discrete=True")
    if is_number(step := _first(options, _STEP)):
        arguments.append(f"step={step}")
    return f"{'loguniform' if log else 'uniform'}({', '.join(arguments)})"


def _number(value: Any, log: bool) -> str:
    if log and isinstance(value, float) and 0 < value < 1e-3 and float(f"{value:.0e}") == value:
        return f"{value:.0e}".replace("e-0", "e-")
    return str(value)
