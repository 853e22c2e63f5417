"""Reads an exported folder, wherever it has been moved, and even if it was copied while being written."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterator
from pathlib import Path

from hpod.model.errors import HpodError, HpodWarning, InputError
from hpod.model.names import ABSENT, find
from hpod.model.states import TrialState
from hpod.model.trial import Trial
from hpod.results import layout
from hpod.results.source import Overview, Report


def read_overview(root: Path) -> Overview:
    file = root / layout.OVERVIEW
    if not file.is_file():
        inside = sorted(each.parent.name for each in root.glob(f"*/{layout.OVERVIEW}"))
        advice = f"It holds these, which are: {', '.join(inside)}." if inside else "`hpod export` makes one."
        raise InputError(f"{root} is not an exported experiment: it has no {layout.OVERVIEW}. {advice}")
    try:
        data = json.loads(file.read_text(encoding="utf-8"))
        version = int(data["format"])
        overview = layout.decode_overview(data) if version <= layout.FORMAT else None
    except (ValueError, TypeError, KeyError):
        raise InputError(f"{file} is damaged. Run `hpod export` again.") from None
    if overview is None:
        raise HpodError(
            f"{file} has format {version}, and this hpod reads up to {layout.FORMAT}. Upgrade it."
        )
    return overview


class FolderSource:
    def __init__(self, root: Path) -> None:
        self._root = root.expanduser().absolute()
        self._overview = read_overview(self._root)

    def overview(self) -> Overview:
        return self._overview

    def trials(self) -> Iterator[Trial]:
        names = (
            each.name.removeprefix(layout.TRIAL_PREFIX) for each in self._root.glob(f"{layout.TRIAL_PREFIX}*")
        )
        for number in sorted({int(each) for each in names if each.isdecimal()}):
            file = layout.trial_folder(self._root, number) / layout.RECORD
            try:
                yield layout.decode_trial(file.read_text(encoding="utf-8"))
            except (OSError, ValueError):
                message = f"{file} is missing or damaged, so the trial is rebuilt from its reports."
                warnings.warn(message, HpodWarning, stacklevel=2)
                yield self._rebuilt(number)

    def _rebuilt(self, number: int) -> Trial:
        settings = self._overview.settings
        trial = Trial(number, number, {}, 0, revision=len(self._overview.revisions) - 1)
        trial.state = TrialState.CANCELLED
        trial.reason = "its record was lost, and with it how it ended"
        try:
            config = json.loads((layout.trial_folder(self._root, number) / layout.PARAMS).read_bytes())
            trial.params = {
                each.name: each.prior.coerce(value)
                for each in settings.space.parameters
                if (value := find(config, each.name)) is not ABSENT
            }
        except (OSError, ValueError, TypeError, AttributeError):
            trial.discarded = True  # a score without its parameters must not be best
        for report in self.reports(trial):
            trial.progress.add(report.step, report.metrics, settings.scoring)
        return trial

    def reports(self, trial: Trial) -> Iterator[Report]:
        file = layout.trial_folder(self._root, trial.number) / layout.RESULT
        if file.is_file():
            with file.open(encoding="utf-8", errors="replace") as lines:
                yield from filter(None, map(layout.read_result_line, lines))

    def output(self, trial: Trial) -> Iterator[bytes]:
        file = layout.trial_folder(self._root, trial.number) / layout.OUTPUT
        if file.is_file():
            yield file.read_bytes()

    def checkpoint(self, trial: Trial) -> Path:
        assert trial.best is not None
        return self._present(trial, layout.checkpoint_name(trial.best))

    def files(self, trial: Trial) -> Path:
        return self._present(trial, layout.FILES)

    def outputs(self, trial: Trial) -> Path:
        return self._present(trial, layout.OUTPUTS)

    def _present(self, trial: Trial, name: str) -> Path:
        folder = layout.trial_folder(self._root, trial.number) / name
        if not folder.is_dir():
            raise HpodError(
                f"{folder} is not in the export. Run `hpod export` again once the trial has ended."
            )
        return folder
