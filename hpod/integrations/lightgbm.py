"""Reporting, stopping and the best model for LightGBM."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import lightgbm

from hpod.integrations import boosting, trainers

_FILE = "model.txt"
_BOOSTING_KEYS = ("boosting", "boosting_type", "boost")


class HpodCallback:
    """Reports each round's evaluations as `SET/METRIC`, and keeps the best round's model as `model.txt`.

    The example reports `valid_0/l2`. So does `LGBMRegressor().fit(X, y, eval_set=..., callbacks=[...])`.
    In `lightgbm.cv` the set is called `valid`.

    Example:
        lightgbm.train(params, train, 500, valid_sets=[valid], callbacks=[HpodCallback()])
    """

    order = 25  # after the evaluations are recorded, and before early stopping ends the training

    def __call__(self, env: Any) -> None:
        if not trainers.is_tuned():
            return
        if not env.evaluation_result_list:
            boosting.require_evaluation("valid_sets to train, or eval_set to fit")
            return
        metrics = {}
        for data, metric, value, _, *spread in env.evaluation_result_list:
            metrics[f"{data}/{metric}"] = value
            if spread:
                metrics[f"{data}/{metric}_std"] = spread[0]
        remember = functools.partial(_remember, env) if isinstance(env.model, lightgbm.Booster) else None
        boosting.report_round(env.iteration - env.begin_iteration + 1, metrics, _FILE, remember)
        if trainers.is_over() and env.iteration + 1 < env.end_iteration:
            trainers.cut_short()
            raise lightgbm.callback.EarlyStopException(env.iteration, env.evaluation_result_list)


def _remember(env: Any) -> Callable[[], bytes]:
    model = _Round(env.model)
    if any(str(env.params.get(key)).lower() == "dart" for key in _BOOSTING_KEYS):
        model.text()  # later rounds change the earlier trees
    else:
        env.model.model_from_string = model
    return model.text


class _Round:
    """A booster's model as it is now, which is written out only when it is needed.

    `train` ends by loading its booster anew, with only the rounds that early stopping has chosen, perhaps by
    another metric. No callback hears of that, so this stands in for the method that does the loading.
    """

    def __init__(self, booster: Any) -> None:
        self._booster = booster
        self._rounds = booster.current_iteration()
        self._text = b""

    def text(self) -> bytes:
        self._text = self._text or self._booster.model_to_string(num_iteration=self._rounds).encode()
        return self._text

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        self.text()
        del self._booster.model_from_string
        return self._booster.model_from_string(*arguments, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        """Under `keep_training_booster` it is still there, and a pickled booster must not need hpod."""
        return functools.partial, (type(self._booster).model_from_string, self._booster)
