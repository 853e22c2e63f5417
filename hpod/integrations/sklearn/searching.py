"""One fit's search, as an experiment."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import joblib  # type: ignore[import-untyped]
import sklearn
from joblib._utils import eval_expr  # type: ignore[import-untyped]
from sklearn.model_selection import ParameterSampler
from sklearn.utils import check_random_state

import hpod
from hpod.devices.discovery import discover
from hpod.integrations import folds
from hpod.integrations.sklearn import cv_results, experiments, own_code
from hpod.integrations.sklearn.candidates import Candidates
from hpod.integrations.sklearn.cross_validation import OBJECTIVE, CrossValidation, Data
from hpod.model.errors import HpodError
from hpod.model.states import ExperimentState, TrialState

if TYPE_CHECKING:
    from hpod.results.trial import TrialResult

_LARGEST_KEPT_BYTES = 32 << 20
# In standard errors. Whoever has every point of a space tried expects the very best of them.
_MARGIN = 1.0
_MARGIN_OF_GRID = 2.5


@dataclass(frozen=True)
class Found:
    params: list[dict[str, Any]]  # of each candidate
    rows: list[list[cv_results.Fold]]  # the folds that each has run
    kept_as: str | None


def run_search(search: Any, data: Data, options: dict[str, Any], may_stop: bool) -> Found:
    """`options` are those of scikit-learn's `_fit_and_score`."""
    random_state = check_random_state(search.random_state)
    checked = ParameterSampler(search.param_distributions, search.n_iter).param_distributions
    candidates = Candidates(checked, search.n_iter, random_state)
    with tempfile.TemporaryDirectory(prefix="hpod-") as folder:
        file = Path(folder, "data")
        _write(data, file)
        metric = search.refit if isinstance(search.refit, str) else None
        estimator = sklearn.clone(search.estimator)
        task = CrossValidation(estimator, candidates, options, metric, sklearn.get_config(), file)
        keys = _keys(search, candidates, may_stop)
        keys |= {"max_steps": len(data.splits), "seed": int(random_state.randint(2**31 - 1))}
        if not own_code.needs_folder(task):
            keys["code"] = tempfile.mkdtemp(dir=folder)
        keep = file.stat().st_size <= _LARGEST_KEPT_BYTES
        with experiments.new_experiment(keep) as name:
            results = hpod.run(task, name=name, **keys)
            if results.state is ExperimentState.CANCELLED:
                raise HpodError(f"The search {name} was cancelled.")
            trials = [each for each in results.trials if not each.discarded]
            reports = [[report["metrics"] for report in each.history()] for each in trials]
    for trial, own in zip(trials, reports, strict=True):
        if own and folds.FATAL in own[-1]:
            _raise_here(task, data, trial, own[-1][folds.FATAL])
    cv_results.repeat_warnings(metrics for own in reports for metrics in own)
    rows = [_row(*each, len(data.splits), search) for each in zip(trials, reports, strict=True)]
    return Found([candidates.params(each.params) for each in trials], rows, name if keep else None)


def _write(data: Data, file: Path) -> None:
    try:
        joblib.dump(data, file)
    except OSError as error:
        raise HpodError(
            f"The data cannot be written to {file.parent}: {error.strerror}. Set TMPDIR to a larger disk."
        ) from None


def _keys(search: Any, candidates: Candidates, may_stop: bool) -> dict[str, Any]:
    workers = joblib.effective_n_jobs(search.n_jobs)
    window = None if search.random_state is None else _window(search.pre_dispatch, workers, search.n_iter)
    margin = _MARGIN_OF_GRID if candidates.size <= search.n_iter else _MARGIN
    scheduler = {"name": f"{folds.__name__}:FoldScheduler", "margin": margin, "window": window}
    has_gpu = bool(discover(None, False, os.environ).devices)
    return {
        "space": candidates.space(),
        "trials": search.n_iter,
        "maximize": OBJECTIVE,
        "score": "last",
        "searcher": {"name": f"{folds.__name__}:FoldSearcher", "window": window},
        "scheduler": scheduler if may_stop else "none",
        "isolation": "reuse",
        "checkpoint": {"keep": 0},
        "workers": min(workers, search.n_iter),
        # As under joblib, every worker sees every GPU.
        "cpu": not has_gpu,
        "device_sharing": has_gpu,
        "quiet": not search.verbose,
    }


def _window(pre_dispatch: int | str, workers: int, n_iter: int) -> int:
    """As joblib reads `pre_dispatch`."""
    if not isinstance(pre_dispatch, str):
        return max(1, int(pre_dispatch))
    if workers == 1:
        return 1
    if pre_dispatch == "all":
        return n_iter
    return max(1, int(eval_expr(pre_dispatch.replace("n_jobs", str(workers)))))


def _raise_here(task: CrossValidation, data: Data, trial: TrialResult, traceback: str) -> NoReturn:
    """The fold is fitted again, so that the caller gets the exception itself and nothing is unpickled."""
    task.fit_fold(data, trial.params, trial.step - 1)
    raise HpodError(
        f"A fit with {task.candidates.params(trial.params)} failed on {trial.attempts[-1]['host']}, and "
        f"works in this process. The worker may lack a file, or have other libraries.\n\n{traceback}"
    )


def _row(
    trial: TrialResult, reports: list[Mapping[str, Any]], n_splits: int, search: Any
) -> list[cv_results.Fold]:
    row = [cv_results.fold_of(each) for each in reports]
    if trial.state in (TrialState.COMPLETED, TrialState.STOPPED) or len(row) == n_splits:
        return row
    error = f"The trial's process failed: {trial.reason}\n"
    if search.error_score == "raise":
        raise HpodError(f"Candidate {trial.number}, {trial.params}: {error}")
    return row + [cv_results.failed_fold(error, search) for _ in range(n_splits - len(row))]
