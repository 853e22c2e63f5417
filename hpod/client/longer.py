"""The settings under which given trials train for longer, with nothing to search and nothing to stop them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from hpod.model.errors import InputError
from hpod.model.names import flatten, nest
from hpod.spec import loading
from hpod.spec.settings import Settings

_OF_THE_SEARCH = (
    *("searcher", "initial", "baseline", "warm_start", "repeats", "confirm", "min_steps"),
    *("time_budget", "step_budget", "target"),
)
_FIXED = (
    "name",
    "trials",
    "max_steps",
    "repeats",
    "seed",
    "space",
    "minimize",
    "maximize",
    "score",
    "code",
    "link",
)
# Not a bare `steps`, which is as often the number of batches in an epoch.
_LENGTH = (
    r"(?:[\w.]+\.)?(?:(?:(?:n|num|max|total)[-_]?)?(?:train[-_])?epochs?"
    r"|(?:max|total)[-_](?:train[-_])?(?:steps|iters|iterations))"
)


def settings_for(
    old: Settings, reached: int, max_steps: int, trials: int, sets: Sequence[str]
) -> tuple[Settings, list[str]]:
    """With a line for each value that was raised along with `max_steps`."""
    for text in sets:
        if (key := re.split(r"[.=]", text)[0].strip()) in _FIXED:
            raise InputError(f"--set {text}: the leaders' scores carry over, so {key} cannot be set here.")
    length = old.max_steps or reached
    data = {key: value for key, value in old.to_dict().items() if key not in _OF_THE_SEARCH}
    data |= {"trials": trials, "scheduler": "none"}
    data["checkpoint"]["keep"] = max(trials, old.checkpoint.keep)
    constants = flatten(old.config, ".")
    if isinstance(old.step_limit, str):
        raised = [old.step_limit]
        data["space"].pop(old.step_limit, None)
    else:
        raised = [
            name for name, value in constants.items() if value == length and re.fullmatch(_LENGTH, name)
        ]
        data["max_steps"] = max_steps
    data["config"] = nest(constants | dict.fromkeys(raised, max_steps), ".")
    if old.command and not raised:
        data["command"], raised = _with_length(old.command, length, max_steps)
    if old.timeout_s:
        data["timeout"] = old.timeout_s * max(1, max_steps / max(1, length))
    given = {text.partition("=")[0].strip().removeprefix("config.") for text in sets}
    notes = [f"{name} is raised to {max_steps} as well." for name in raised if not given & {name, "command"}]
    return loading.load_mapping(data, sets=sets, needs_code=False), notes


def _with_length(command: Sequence[str], old: int, new: int) -> tuple[list[Any], list[str]]:
    """`--epochs 9`, `--epochs=9` or `trainer.max_epochs=9` with the new length, and the options' names."""
    option = re.compile(rf"(?<![^\0])((?:--?)?{_LENGTH})([=\0]){old}(?![^\0])")
    joined = "\0".join(command)
    return option.sub(rf"\g<1>\g<2>{new}", joined).split("\0"), [name for name, _ in option.findall(joined)]
