"""What a round is decided from."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from hpod.model.experiment import Memory
from hpod.model.messages import Message


@dataclass(frozen=True)
class Suggestion:
    point: int
    params: dict[str, Any]
    offers: dict[str, Any] = field(default_factory=dict)  # for what trials ask for as they run
    baseline: bool = False


@dataclass(frozen=True)
class SearchOver:
    reason: str
    failed: bool = False
    of_closed_space: bool = False  # it does not hold once a trial has asked for a parameter of its own


@dataclass(frozen=True)
class PluginFault:
    """A plug-in raised, which pauses the experiment."""

    name: str
    summary: str
    traceback: str
    verb: str = "raised"  # goes between the name and the summary

    @property
    def text(self) -> str:
        return f"{self.name} {self.verb} {self.summary}"


@dataclass
class Inputs:
    now: float
    # Requests, joins, results and leaves. A leave comes only once that supervisor's results are all here.
    messages: list[Message] = field(default_factory=list)
    # (trial, ticket) of work that a dead supervisor holds, under the same condition.
    abandoned: list[tuple[int, int]] = field(default_factory=list)
    proposals: list[Suggestion | SearchOver | PluginFault] = field(default_factory=list)
    searcher_waits: bool = False
    memories: dict[str, Memory] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    # What the time budget is measured on, if not `now`: a clock that stands still while the machine sleeps.
    clock: float | None = None
    longest_takeover_s: float = 0.0  # the most that a new engine counts of the time since the last round
    followed: int = -1  # every plug-in has heard the rounds up to this one
