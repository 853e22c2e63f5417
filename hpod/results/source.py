"""What results are read from: the broker, or an exported folder."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from hpod.model.experiment import Code
from hpod.model.progress import Objective
from hpod.model.states import ExperimentState
from hpod.model.trial import Trial
from hpod.spec.settings import Settings


@dataclass(frozen=True)
class Git:
    """Where the code's repository stood at the submit."""

    commit: str | None
    branch: str | None
    dirty: bool | None

    @classmethod
    def of(cls, code: Code) -> Git | None:
        if (checkout := code.checkout) is None:
            return None
        branch = checkout.branch and checkout.branch.removeprefix("refs/heads/")
        return cls(checkout.commit, branch, checkout.dirty)

    def __str__(self) -> str:
        commit = f"commit {self.commit[:12]}" if self.commit else "no commit"
        branch = f" on {self.branch}" if self.branch else ""
        return commit + branch + (", dirty" if self.dirty else "")


@dataclass(frozen=True)
class RevisionSummary:
    """One revision of an experiment, as far as its results depend on it."""

    settings: dict[str, Any]
    code: str  # the snapshot's digest
    git: Git | None = None
    packages: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Overview:
    id: str
    name: str
    state: ExperimentState
    reason: str
    seed: int
    revisions: tuple[RevisionSummary, ...]  # by revision; the last is in force

    @cached_property
    def settings(self) -> Settings:
        return Settings.from_dict(self.revisions[-1].settings)

    @property
    def objectives(self) -> tuple[Objective, ...]:
        return self.settings.objectives

    def revision(self, revision: int) -> RevisionSummary:
        return self.revisions[min(revision, len(self.revisions) - 1)]


@dataclass(frozen=True)
class Report:
    step: int
    metrics: dict[str, Any]  # flat
    time: float
    attempt: int  # from 1
    sequence: int  # its place among the attempt's messages


class Source(Protocol):
    def overview(self) -> Overview: ...

    def trials(self) -> Iterator[Trial]:
        """In order of number."""

    def reports(self, trial: Trial) -> Iterator[Report]:
        """The reports that count, in order."""

    def output(self, trial: Trial) -> Iterator[bytes]:
        """What all its attempts printed."""

    def checkpoint(self, trial: Trial) -> Path:
        """A local folder with `trial.best`."""

    def files(self, trial: Trial) -> Path:
        """A local folder with `trial.files`."""

    def outputs(self, trial: Trial) -> Path:
        """A local folder with `trial.outputs`."""
