"""From the trials' reports to scikit-learn's `cv_results_`."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.model_selection._validation import _insert_error_scores, _warn_or_raise_about_fit_failures

from hpod.integrations.sklearn.own_code import module_files
from hpod.model.names import flatten

#: What scikit-learn's `_fit_and_score` returns.
Fold = dict[str, Any]


def fold_of(metrics: Mapping[str, Any]) -> Fold:
    fold = {name: metrics.get(name) for name in ("fit_time", "score_time", "fit_error")}
    for part in {"test", "train"}.intersection(metrics):
        scores = metrics[part]
        fold[f"{part}_scores"] = flatten(scores, "/") if isinstance(scores, Mapping) else scores
    return fold


def failed_fold(error: str, search: Any) -> Fold:
    parts = ("test_scores", "train_scores") if search.return_train_score else ("test_scores",)
    scores = dict.fromkeys(parts, search.error_score)
    return {"fit_time": 0.0, "score_time": 0.0, "fit_error": error, **scores}


def repeat_warnings(reports: Iterable[Mapping[str, Any]]) -> None:
    """Those of the fits, each once, under the caller's filters."""
    distinct = dict.fromkeys(tuple(each) for metrics in reports for each in metrics.get("warnings", ()))
    modules = {file: name for name, file in module_files().items()}
    for text, home, name, file, line in distinct:
        category = getattr(sys.modules.get(home), name, None)
        if not (isinstance(category, type) and issubclass(category, Warning)):
            category = UserWarning
        # Not by calling the class, which may take other arguments.
        warnings.warn_explicit(
            category.__new__(category, text), category, file, line, modules.get(file, file)
        )


def table(search: Any, params: list[dict[str, Any]], rows: Sequence[list[Fold]]) -> dict[str, Any]:
    """`rows` has, for each candidate, the folds that were run."""
    n_splits = search.n_splits_
    folds = [fold for row in rows for fold in row]
    _warn_or_raise_about_fit_failures(folds, search.error_score)
    _insert_error_scores(folds, search.error_score)
    # Filling a row with its own mean leaves the mean as it is.
    filled = [fold for row in rows for fold in (*row, *[_mean(row)] * (n_splits - len(row)))]
    results: dict[str, Any] = search._format_results(params, n_splits, filled)
    counts = np.array([len(row) for row in rows])
    for key in [each for each in results if each.startswith("mean_")]:
        name = key.removeprefix("mean_")
        results[f"std_{name}"] *= np.sqrt(n_splits / counts)
        for index in range(n_splits) if f"split0_{name}" in results else ():
            results[f"split{index}_{name}"][counts <= index] = np.nan
        if f"rank_{name}" in results:
            results[f"rank_{name}"] = _ranks(results[key], counts == n_splits)
    return results | {"n_folds": counts}


def _mean(values: Sequence[Any]) -> Any:
    if isinstance(values[0], dict):
        shared = [name for name in values[0] if all(name in each for each in values)]
        return {name: _mean([each[name] for each in values]) for name in shared}
    return None if values[0] is None or isinstance(values[0], str) else sum(values) / len(values)


def _ranks(means: Any, is_whole: Any) -> Any:
    """Candidates with all folds come first, then those that were stopped, then those without a mean."""
    has_mean = ~np.isnan(means)
    ranks = np.full(len(means), has_mean.sum() + 1, dtype=np.int32)
    first = has_mean & is_whole
    second = has_mean & ~is_whole
    ranks[first] = rankdata(-means[first], method="min")
    ranks[second] = rankdata(-means[second], method="min") + first.sum()
    return ranks
