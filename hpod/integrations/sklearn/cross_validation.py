"""What a trial runs: one candidate, a fold at each step."""

from __future__ import annotations

import contextlib
import functools
import math
import traceback
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib  # type: ignore[import-untyped]
import sklearn
from sklearn.model_selection._validation import _fit_and_score

from hpod.integrations.folds import FATAL
from hpod.integrations.sklearn.candidates import Candidates
from hpod.model.pickles import ATTACHED
from hpod.runtime.trial import Trial, set_current

OBJECTIVE = "mean_test_score"
_MOST_WARNINGS = 20  # of one fold
_MOST_CHARACTERS = 10_000  # of a warning or a traceback


@dataclass(frozen=True)
class Data:
    X: Any
    y: Any
    splits: list[tuple[Any, Any]]


@dataclass(frozen=True)
class CrossValidation:
    """It is pickled as code. Its data lies in the file `_hpod_attached`, which a machine's trials share."""

    estimator: Any
    candidates: Candidates
    options: dict[str, Any]  # of `_fit_and_score`
    metric: str | None  # the one to search by, where there are several. None: the first
    configuration: dict[str, Any]  # scikit-learn's
    _hpod_attached: Path

    def __call__(self, config: Mapping[str, Any], trial: Trial) -> None:
        data = _mapped(Path(trial._job.code, ATTACHED))
        done: dict[str, float] = {"total": 0.0}
        trial.track(done=done)
        for step in trial.steps():
            try:
                with _unheard(trial), warnings.catch_warnings(record=True) as caught:
                    warnings.simplefilter("always")
                    fold = self.fit_fold(data, config, step - 1)
            except Exception:
                trial.report({OBJECTIVE: math.nan, FATAL: traceback.format_exc()[-_MOST_CHARACTERS:]})
                return
            done["total"] += self._score(fold["test_scores"])
            trial.report({OBJECTIVE: done["total"] / step, **_as_metrics(fold), **_of_warnings(caught)})

    def fit_fold(self, data: Data, point: Mapping[str, Any], index: int) -> dict[str, Any]:
        train, test = data.splits[index]
        with sklearn.config_context(**self.configuration):
            fold: dict[str, Any] = _fit_and_score(
                sklearn.clone(self.estimator),
                data.X,
                data.y,
                train=train,
                test=test,
                parameters=self.candidates.params(point),
                verbose=0,
                return_times=True,
                **self.options,
            )
        return fold

    def _score(self, scores: Any) -> float:
        if not isinstance(scores, dict):
            return float(scores)
        return float(scores.get(self.metric, next(iter(scores.values()))))


@functools.lru_cache(maxsize=1)
def _mapped(file: Path) -> Data:
    data: Data = joblib.load(file, mmap_mode="c")
    return data


@contextlib.contextmanager
def _unheard(trial: Trial) -> Iterator[None]:
    """An estimator that reports by itself, as with an `HpodCallback`, would be taken for further folds."""
    set_current(None)
    try:
        yield
    finally:
        set_current(trial)


def _as_metrics(fold: Mapping[str, Any]) -> dict[str, Any]:
    """`cv_results.fold_of` reads them back."""
    metrics = {name: fold[name] for name in ("fit_time", "score_time")}
    metrics |= {part: fold[f"{part}_scores"] for part in ("test", "train") if f"{part}_scores" in fold}
    return metrics | ({"fit_error": fold["fit_error"][-_MOST_CHARACTERS:]} if fold["fit_error"] else {})


def _of_warnings(caught: list[warnings.WarningMessage]) -> dict[str, Any]:
    distinct = dict.fromkeys(
        (
            str(each.message)[:_MOST_CHARACTERS],
            each.category.__module__,
            each.category.__name__,
            each.filename,
            each.lineno,
        )
        for each in caught
    )
    return {"warnings": list(distinct)[:_MOST_WARNINGS]} if distinct else {}
