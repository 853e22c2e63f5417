"""A trial as users read it."""

from __future__ import annotations

import dataclasses
import shutil
import warnings
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from hpod.model.archive import OUTPUT_MARK
from hpod.model.errors import HpodError, HpodWarning, InputError
from hpod.model.names import build_config, nest
from hpod.model.states import TrialState
from hpod.model.trial import Attempt, Trial, tag
from hpod.results import caveats
from hpod.results.source import Overview, Report, Source

_CODE_DIGITS = 12


class TrialResult:
    """One trial as it stood when it was read. Its history, logs and files are fetched when you ask for them.

    Attributes:
        number: Its number, counted from 0.
        state: `queued`, `running`, `paused`, `completed`, `stopped`, `failed` or `cancelled`.
        reason: Why it is in that state.
        seed: Its seed.
        step: The last step that it completed.
        discarded: Whether a user has taken it out of the ranking.
        feasible: Whether it meets the constraints on metrics.
        baseline: Whether its parameters are the experiment's `baseline`.
        cut_short: Whether hpod ended its code while that had more to do.
        params: Its parameters, flat and with dotted names.
        scores: Its score for each objective. One that has no finite value yet is absent.
    """

    def __init__(self, record: Trial, overview: Overview, source: Source) -> None:
        self._record = record
        self._overview = overview
        self._source = source
        self.number: int = record.number
        self.state: TrialState = record.state
        self.reason: str = record.reason
        self.seed: int = record.seed
        self.step: int = record.progress.step
        self.discarded: bool = record.discarded
        self.feasible: bool = record.feasible
        self.baseline: bool = record.baseline
        self.cut_short: bool = record.cut_short
        self.params: dict[str, Any] = record.params
        self.scores: dict[str, float] = record.progress.scores

    def __repr__(self) -> str:
        return f"<trial {self.number}: {self.state}, score {self.score}, {self.params}>"

    @property
    def tag(self) -> str:
        """A short label made of its number and parameters."""
        return tag(self.number, self.params)

    @property
    def score(self) -> float | None:
        """Its score for the first objective, or None if it has none."""
        return self.scores.get(self._overview.objectives[0].name)

    @property
    def config(self) -> dict[str, Any]:
        """Exactly what the training code received."""
        constants = self._overview.revision(self._record.revision).settings.get("config", {})
        return build_config(constants, self.params)

    @property
    def last(self) -> dict[str, Any]:
        """The latest value of each metric, nested as it was reported."""
        return nest(self._record.progress.last, "/")

    @property
    def attempts(self) -> list[dict[str, Any]]:
        """Each of its runs, with the worker, the outcome and any traceback, as in `hpod show --json`."""
        return [self._attempt(each) for each in self._record.attempts]

    def _attempt(self, attempt: Attempt) -> dict[str, Any]:
        return {
            "worker": attempt.worker,
            "host": attempt.host,
            "devices": list(attempt.devices),
            "pid": attempt.pid,
            "outcome": attempt.outcome.value,
            "reason": attempt.reason,
            "started": attempt.started,
            "ended": attempt.ended,
            "from_step": attempt.from_step,
            "code": self._overview.revision(attempt.revision).code[:_CODE_DIGITS],
            "traceback": attempt.traceback,
            "stderr": attempt.stderr,
            **dataclasses.asdict(attempt.usage),
        }

    def to_dict(self) -> dict[str, Any]:
        """What `hpod trials --json` prints."""
        record = self._record
        progress = self._record.progress
        return {
            "number": self.number,
            "tag": self.tag,
            "state": self.state.value,
            "reason": self.reason,
            "params": self.params,
            "config": self.config,
            "score": self.score,
            "scores": self.scores,
            "score_step": progress.score_step,
            "step": self.step,
            "last": self.last,
            "min": nest(progress.low, "/"),
            "max": nest(progress.high, "/"),
            "seed": self.seed,
            "configuration": record.point,
            "confirming": record.confirming,
            "baseline": record.baseline,
            "spread": record.spread and dataclasses.asdict(record.spread),
            "schedule": [dataclasses.asdict(each) for each in record.schedule],
            "feasible": self.feasible,
            "discarded": self.discarded,
            "checkpoint_step": record.best and record.best.progress.step,
            "cut_short": self.cut_short,
            "caveats": caveats.of_trial(record, self._overview.settings),
            "updated": record.updated,
            "attempts": self.attempts,
        }

    def history(self) -> list[dict[str, Any]]:
        """Each report that counts, in order: `step`, `metrics` (nested), `time` and `attempt`."""
        return [history_entry(each) for each in self._reports()]

    def _reports(self) -> Iterator[Report]:
        return self._source.reports(self._record)

    def logs(self) -> str:
        """What its attempts printed."""
        return b"".join(self._source.output(self._record)).decode(errors="replace")

    def checkpoint(self, to: str | PathLike[str] | None = None) -> Path:
        """Return a local folder with the state of the step that the score comes from.

        It warns if the state is from another step. If the trial saved no checkpoint, the folder holds its
        outputs.

        Args:
            to: A new or empty folder to copy it to.

        Example:
            results.best.checkpoint("winner")
        """
        folder = checkpoint_of(self, to)
        if caveat := caveats.of_weights(self._record):
            warnings.warn(caveat, HpodWarning, stacklevel=2)
        return folder

    def outputs(self, to: str | PathLike[str] | None = None) -> Path:
        """Return a local folder with what the trial wrote in its working directory.

        Args:
            to: A new or empty folder to copy it to.
        """
        if self._record.outputs is None:
            keep = self._overview.settings.checkpoint.keep
            raise HpodError(
                f"Trial {self.number} has no outputs. What a trial writes in its working directory is kept "
                f"only for the best {keep} (checkpoint.keep)."
            )
        target = None if to is None else _free_folder(Path(to))
        return _deliver(self._source.outputs(self._record), target)

    def files(self, to: str | PathLike[str] | None = None) -> Path:
        """Return a local folder with what the trial wrote to `trial.dir`.

        Args:
            to: A new or empty folder to copy it to.
        """
        if self._record.files is None:
            raise HpodError(f"Trial {self.number} kept no files. Those written to trial.dir are kept.")
        target = None if to is None else _free_folder(Path(to))
        return _deliver(self._source.files(self._record), target)


def record_of(trial: TrialResult) -> Trial:
    """The stored record, which is for hpod's own tables and no part of the public interface."""
    return trial._record


def checkpoint_of(trial: TrialResult, to: str | PathLike[str] | None) -> Path:
    """`TrialResult.checkpoint`, for a caller that shows the caveats itself."""
    record = trial._record
    if record.best is None and record.outputs:
        return trial.outputs(to)
    if record.best is None:
        keep = trial._overview.settings.checkpoint.keep
        files = " It has files in trial.dir, which `hpod export` gives." if record.files else ""
        raise HpodError(
            f"Trial {trial.number} has no checkpoint. A trial saves one if its code calls trial.track or "
            f"writes to trial.checkpoint_dir, and only the best {keep} are kept (checkpoint.keep).{files}"
        )
    target = None if to is None else _free_folder(Path(to))
    return _deliver(trial._source.checkpoint(record), target)


def history_entry(report: Report) -> dict[str, Any]:
    metrics = nest(report.metrics, "/")
    return {"step": report.step, "metrics": metrics, "time": report.time, "attempt": report.attempt}


def _free_folder(path: Path) -> Path:
    path = path.expanduser()
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists and is not an empty folder. Remove it, or name another.")
    return path


def _deliver(folder: Path, target: Path | None) -> Path:
    if target is None:
        return folder
    shutil.copytree(folder, target, symlinks=True, dirs_exist_ok=True)
    (target / OUTPUT_MARK).touch()
    return target
