"""A script's options, among them the two that say how long it trains and where it saves."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from hpod.spec.command import PATHS
from hpod.spec.values import is_number

_EPOCHS = re.compile(r"((n|nb|num|max|total|number_of)_?)?(train(ing)?_)?epochs?(_num)?")
_STEPS = re.compile(
    r"((n|nb|num|max|total)_?)?(train(ing)?_|boost_|time)?(steps|iters?|iterations|episodes|rounds?|updates)"
)
_PLACE = r"(_?(dir|directory|folder|path|file|root|to))"
_OUTPUT = re.compile(rf"(model_)?(out|outf|output|save|saved?_model){_PLACE}?|(work|default_root)_?dir")
_MODEL = re.compile(rf"(checkpoints?|ckpt|model){_PLACE}?")
_WRITES = re.compile(r"\b(sav|writ|stor|output)", re.IGNORECASE)
_READS = re.compile(r"\b(load|resum|restor|pre-?train)", re.IGNORECASE)
_SECRET = re.compile(r"(^|_)(token|secret|password|passwd|api_?key|access_key|credentials?)$")


@dataclass(frozen=True)
class Option:
    name: str  # in the experiment file
    flag: str  # empty for a positional argument, and for a key of a configuration
    value: Any  # the default, or what the user gave. An object that JSON lacks is {"repr": text}
    type: str = ""  # a built-in's name, or `number` for a whole number whose type is not declared
    aliases: list[str] = field(default_factory=list)
    help: str = ""
    choices: list[Any] = field(default_factory=list)
    low: float | None = None
    high: float | None = None
    is_open: bool = False  # `low` or `high` itself is refused
    booleans: str | None = None  # the forms of true and false, as the key `booleans` has them
    fixed: str = ""  # why an experiment file cannot set it
    is_leading: bool = False  # it belongs before the subcommand

    @property
    def words(self) -> str:
        """Such as `optimizer_learning_rate`, however the name joins them."""
        return snake_case(self.name)

    @property
    def own_words(self) -> str:
        """Without those of the groups around it."""
        return snake_case(self.name.rpartition(".")[2])

    @property
    def obstacle(self) -> str:
        parts = self.name.split(".")
        is_name = all(re.fullmatch(r"\w[\w-]*", each) and each not in ("prior", "when") for each in parts)
        if not is_name or self.name in ("args", "overrides", *PATHS):
            return self.fixed or "its name means something else in an experiment file"
        return self.fixed

    @property
    def is_switch(self) -> bool:
        """It takes no value on the command line."""
        return (self.booleans or "").lstrip("/").startswith("-")

    @property
    def is_secret(self) -> bool:
        return isinstance(self.value, str) and _SECRET.search(self.words) is not None

    @property
    def counts_epochs(self) -> bool:
        return _EPOCHS.fullmatch(self.own_words) is not None


def snake_case(text: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()))


def find_length(options: Sequence[Option]) -> Option | None:
    """The option that says how long the script trains."""
    counts = [
        each
        for each in options
        if not each.obstacle and is_number(each.value) and each.value >= 1 and each.value % 1 == 0
    ]
    steps = [each for each in counts if _STEPS.fullmatch(each.own_words)]
    return next((each for each in counts if each.counts_epochs), next(iter(steps), None))


def find_output(options: Sequence[Option]) -> Option | None:
    """The option that says where the script saves its model."""
    paths = [each for each in options if not each.obstacle and each.type in ("str", "") and not each.choices]
    paths = [each for each in paths if isinstance(each.value, str) or each.own_words.endswith("dir")]
    for_models = [
        each
        for each in paths
        if _MODEL.fullmatch(each.own_words)
        and not _READS.search(each.help)
        and (_WRITES.search(each.help) or re.fullmatch(r"(checkpoints?|ckpt)_?dir", each.own_words))
    ]
    for_all = [each for each in paths if _OUTPUT.fullmatch(each.own_words)]
    return next((each for each in (*for_models, *for_all) if each.value != ""), None)


def without(arguments: Sequence[str], options: Sequence[Option]) -> list[str]:
    """The user's arguments, less those that give these options."""
    flags = {flag: each for each in options for flag in each.aliases}
    flags |= {flag.replace("-", "_").replace("__", "--", 1): each for flag, each in flags.items()}
    keys = {each.name for each in options if not each.flag}
    kept = []
    takes_value = False
    for word in arguments:
        head, equals, _ = word.partition("=")
        if takes_value and not re.match(r"--?[^\W\d]", word):
            takes_value = False
        elif head in flags:
            takes_value = not equals and not flags[head].is_switch
        else:
            takes_value = False
            kept += [] if equals and head in keys else [word]
    return kept
