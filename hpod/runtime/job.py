"""All that a trial's process is told. It holds no credentials."""

from __future__ import annotations

import functools
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hpod.model.progress import Progress, Scoring


@dataclass(frozen=True)
class Job:
    scoring: Scoring
    folder: str = ""  # the attempt's own; see Folders
    code: str = ""  # the unpacked snapshot, which is only ever copied
    links: dict[str, str] = field(default_factory=dict)
    left_out: tuple[str, ...] = ()
    origin: str = ""  # the folder that the snapshot was taken from
    nesting: str = ""  # the last folders of that path, which the working directory has too
    import_paths: tuple[str, ...] = ()
    run: str | None = None
    command: tuple[str, ...] | None = None
    resume: tuple[str, ...] = ()  # added to the command when there is a checkpoint
    booleans: str | dict[str, str] | None = None  # how the command is given true and false
    patterns: dict[str, str] = field(default_factory=dict)
    config: dict[str, Any] = field(default_factory=dict)
    number: int = 0
    attempt: int = 1
    seed: int = 0
    max_steps: int | None = None
    step_budget: int | None = None
    stop: str | None = None
    every_s: float = 60.0
    keeps_best: bool = True
    outputs_bytes: int = 0  # how much is kept of what it writes in its working directory
    progress: Progress = field(default_factory=Progress)
    inherited: bool = False
    rungs: tuple[int, ...] | None = ()
    heard: int = 0
    devices: tuple[str, ...] = ()
    has_gpu: bool = False  # False also for devices that were handed out where no driver was found
    has_mps: bool = False  # it may use Apple's GPU
    rank: int = 0
    ranks: int | None = None  # None: not distributed
    env: dict[str, str] = field(default_factory=dict)
    sets_path: bool = False  # the experiment's `env` gives PATH
    preload: tuple[str, ...] = ()
    resident: str | None = None  # the folder of a reused process
    rehearsal: bool = False  # `hpod try` wants to hear what the trial does
    listen: str | None = None  # the logging library whose calls count as reports
    names_scheduler: bool = False  # the experiment has chosen one that stops trials
    declared: tuple[str, ...] = ()  # the names in the experiment's space
    answers: dict[str, Any] = field(default_factory=dict)  # as in `Work`, like the next
    offers: dict[str, Any] = field(default_factory=dict)
    configuration: str | None = None  # seeds the parameters that it draws for itself
    compares_seeds: bool = False  # the experiment has `repeats` or `confirm`

    @property
    def work(self) -> str:
        return working_directory(self.resident or self.folder, self.nesting)

    @property
    def imported(self) -> str:
        """Where the code is imported from. A reused process has a copy that outlasts its trials' changes."""
        return (
            os.path.normpath(os.path.join(self.resident, "code", self.nesting))
            if self.resident
            else self.work
        )


def working_directory(folder: str | Path, nesting: str = "") -> str:
    return os.path.normpath(os.path.join(folder, "work", nesting))


class Folders:
    """Inside an attempt's folder, which is made only when something is put there."""

    def __init__(self, root: str | Path) -> None:
        self._root = root

    @functools.cached_property
    def root(self) -> Path:
        return Path(self._root)

    @property
    def files(self) -> Path:
        return self.root / "files"

    @property
    def outputs(self) -> Path:
        """What is kept of the working directory."""
        return self.root / "outputs"

    @property
    def checkpoint(self) -> Path:
        """The user's own part of the checkpoint."""
        return self.root / "checkpoint"

    @property
    def tracked(self) -> Path:
        """hpod's part of the checkpoint that the attempt starts from."""
        return self.root / "tracked"
