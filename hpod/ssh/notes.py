"""What the launcher and a resident tell each other. Both run the same version of hpod."""

from __future__ import annotations

import enum
import os
from dataclasses import dataclass, field
from typing import Any

from hpod.store.address import Address

#: How long a resident waits for a launcher that has gone silent.
PATIENCE_S = float(os.environ.get("_HPOD_SSH_PATIENCE_SECONDS", 600))


class Wish(enum.IntEnum):
    SERVE = 0
    DRAIN = 1
    ABORT = 2


@dataclass(frozen=True)
class Orders:
    """Sent whole on each new link and at each change, so it does not matter which ones were lost."""

    wish: int
    options: dict[str, Any] = field(default_factory=dict)  # the fields of WorkerOptions
    invite: Address | None = None  # None: only describe the workers
    patience_s: float = PATIENCE_S
    orphans: tuple[str, ...] = ()  # the tokens of launchers that were killed


@dataclass(frozen=True)
class Station:
    """The worker that a resident runs."""

    host: str
    pid: int
    groups: tuple[tuple[str, ...], ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class News:
    station: Station | None = None
    line: str | None = None  # of the worker's output
    ended: bool = False
    error: str | None = None
