"""What an objective in a trial's process and its study, in the script that submitted it, say to each other.

They travel as pickles, since user attributes, choices and errors are any objects of the user's. So each
side trusts the other as it trusts the objective itself.
"""

from __future__ import annotations

import pickle
from dataclasses import dataclass, field
from typing import Any, Literal

import cloudpickle
import optuna

from hpod.model.errors import InputError
from hpod.model.units import format_size
from hpod.runtime.variables import Path

_MOST_BYTES = 12 << 20


@dataclass(frozen=True)
class Call:
    """Of a method, or for an attribute if `arguments` is None."""

    on: Literal["study", "storage", "session"]
    name: str
    arguments: tuple[Any, ...] | None = ()
    keywords: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Sharing:
    """Which variables go between the script and the objective."""

    read: set[str] | None  # the names that the script reads later. None: it may read any
    tallied: set[str]  # those that a later trial may compare with, or add to
    versions: dict[Path, int]  # of the variables that have changed in the script
    is_serial: bool  # one trial runs at a time, so that its changes can be taken over


@dataclass(frozen=True)
class Beginning:
    trial: Any  # as the storage has it
    directions: list[Any]
    samples: bool  # the study has a sampler of the user's choice
    prunes: bool
    storage_type: type = optuna.storages.InMemoryStorage
    sharing: Sharing | None = None

    @property
    def is_durable(self) -> bool:
        """Whether the storage outlives the script."""
        return not issubclass(self.storage_type, optuna.storages.InMemoryStorage)


@dataclass(frozen=True)
class Ending:
    returned: Any
    error: BaseException | None
    traceback: str
    left: dict[str, str]  # the variables whose changes stay behind, with the reasons


@dataclass(frozen=True)
class Told:
    """What the study has made of an ending. A later attempt gets this at once, and does not train again."""

    values: list[float] | None = None  # None: it was pruned, or has failed
    failure: str | None = None
    feasible: bool = True


@dataclass(frozen=True)
class Raised:
    error: Exception


def dumps(value: Any, subject: str) -> bytes:
    try:
        try:
            # By name first, so that a class of the script arrives as that very class.
            content = pickle.dumps(value)
        except (pickle.PicklingError, AttributeError):
            content = cloudpickle.dumps(value)
    except Exception as error:  # pickling runs the objects' own code
        raise InputError(f"{subject} cannot go to another process: {error}. Use plain data.") from None
    if len(content) > _MOST_BYTES:
        raise InputError(
            f"{subject} takes {format_size(len(content))}, and at most {format_size(_MOST_BYTES)} can go "
            "to another process. Save it in a file, and pass on that file's name."
        )
    return content
