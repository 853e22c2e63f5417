"""The estimator."""

from __future__ import annotations

import time
import warnings
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.metrics._scorer import _BaseScorer, _MultimetricScorer
from sklearn.model_selection import RandomizedSearchCV, check_cv
from sklearn.utils import get_tags
from sklearn.utils.validation import _check_method_params, indexable

from hpod.integrations.sklearn import cv_results
from hpod.integrations.sklearn.cross_validation import Data
from hpod.integrations.sklearn.searching import run_search
from hpod.model.errors import HpodWarning, InputError


class HpodSearchCV(RandomizedSearchCV):  # type: ignore[misc]
    """`RandomizedSearchCV` with hpod's search: it learns from the candidates so far, and stops poor ones.

    It has the arguments and the fitted attributes of `RandomizedSearchCV`, but does not call the callbacks
    of `set_callbacks`. These differ:

    Args:
        n_iter: The number of candidates. None is tried twice, so a small space may give fewer.
        n_jobs: The number of workers that `fit` starts on this machine. Others that serve the broker help.
            Fits always run in another process, so cloudpickle must be able to send the estimator.
        verbose: Above 0, hpod's progress is shown on stderr. What an estimator prints goes to `hpod logs`.
        pre_dispatch: With a `random_state`, how many candidates may be under way at once. By default that
            is twice `n_jobs`, or one for a single worker.
        random_state: Makes the search repeatable, for the same `n_jobs` and `pre_dispatch`. Without it, no
            worker ever waits for a slower one.
        error_score: It also goes to a candidate whose process crashes twice. Under `"raise"` the failed fit
            is repeated in your process, to raise its own exception.
        stop_early: Whether a candidate that trails the best is stopped before its last fold. None is if
            `refit` is a callable, or if there are several scorers and `refit` names none.

    Attributes:
        cv_results_: It also has `n_folds`, the number of folds that each candidate ran. The others' scores
            are NaN, and a candidate that was stopped ranks behind those with a score from all folds.
        experiment_name_: For `hpod.load`, the commands and the dashboard. None if it has not been kept.

    Example:
        search = HpodSearchCV(SVC(), {"C": loguniform(1e-2, 1e3)}, n_iter=30, n_jobs=-1)
        search.fit(X, y).best_params_
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **RandomizedSearchCV._parameter_constraints,
        "stop_early": ["boolean"],
    }

    def __init__(
        self,
        estimator: Any,
        param_distributions: dict[str, Any] | list[dict[str, Any]],
        *,
        n_iter: int = 10,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: Any = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        stop_early: bool = True,
    ) -> None:
        super().__init__(
            estimator,
            param_distributions,
            n_iter=n_iter,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            random_state=random_state,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.stop_early = stop_early

    def fit(self, X: Any, y: Any = None, **params: Any) -> HpodSearchCV:
        """Search, and then fit the best candidate on all the data, as `refit` says.

        Args:
            X: The samples.
            y: Their targets, or None.
            **params: For the estimator's `fit`, the scorer and the splitter, such as `groups`.
        """
        self._validate_params()
        if getattr(self, "_skl_callbacks", None):
            warnings.warn(
                "HpodSearchCV does not call what set_callbacks was given. For progress, pass verbose=1.",
                HpodWarning,
                stacklevel=2,
            )
        scorers, _ = self._get_scorers()
        X, y = indexable(X, y)
        routed = self._get_routed_params_for_fit(_check_method_params(X, params=params))
        splitter = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = list(splitter.split(X, y, **routed.splitter.split))
        if not splits:
            raise InputError("cv gives no splits. If it is a generator that has been used, pass a list.")
        options = {
            "scorer": scorers,
            "fit_params": dict(routed.estimator.fit),
            "score_params": dict(routed.scorer.score),
            "return_train_score": self.return_train_score,
            "error_score": self.error_score,
        }
        found = run_search(self, Data(X, y, splits), options, self._may_stop())
        self.n_splits_ = len(splits)
        results = cv_results.table(self, found.params, found.rows)
        scores = found.rows[0][0]["test_scores"]
        self.multimetric_ = isinstance(scores, dict)
        if self.multimetric_:
            self._check_refit_for_multimetric(scores)
        if self.refit or not self.multimetric_:
            self._choose(results, self.refit if self.multimetric_ else "score")
        if self.refit:
            self._refit(X, y, routed.estimator.fit)
        self.scorer_ = scorers._scorers if isinstance(scorers, _MultimetricScorer) else scorers
        self.cv_results_ = results
        self.experiment_name_ = found.kept_as
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = get_tags(self.estimator).target_tags.multi_output
        return tags

    def _may_stop(self) -> bool:
        """Only where one known score picks the winner. A plain function may return several."""
        has_one_score = self.scoring is None or isinstance(self.scoring, (str, _BaseScorer))
        return bool(self.stop_early and not callable(self.refit) and (self.refit or has_one_score))

    def _choose(self, results: dict[str, Any], metric: str) -> None:
        self.best_index_ = self._select_best_index(self.refit, metric, results)
        if not callable(self.refit):
            self.best_score_ = results[f"mean_test_{metric}"][self.best_index_]
        self.best_params_ = results["params"][self.best_index_]

    def _refit(self, X: Any, y: Any, params: dict[str, Any]) -> None:
        # A parameter may itself be an estimator, which must stay unfitted.
        self.best_estimator_ = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
        began = time.perf_counter()
        self.best_estimator_.fit(X, *([] if y is None else [y]), **params)
        self.refit_time_ = time.perf_counter() - began
        if hasattr(self.best_estimator_, "feature_names_in_"):
            self.feature_names_in_ = self.best_estimator_.feature_names_in_
