"""Reporting, stopping and the best model for XGBoost."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Mapping
from typing import Any

import xgboost

from hpod.integrations import boosting, trainers

_FILE = "model.ubj"


class HpodCallback(xgboost.callback.TrainingCallback):  # type: ignore[misc]
    """Reports each round's evaluations as `SET/METRIC`, and keeps the best round's model as `model.ubj`.

    The example reports `valid/rmse`. In `XGBRegressor(callbacks=[HpodCallback()])` the sets are called
    `validation_0`, `validation_1` and so on, and in `xgboost.cv` they are `train` and `test`.

    Example:
        xgboost.train(params, train, 500, evals=[(valid, "valid")], callbacks=[HpodCallback()])
    """

    def before_iteration(self, model: Any, epoch: int, evals_log: Mapping[str, Any]) -> bool:
        """Only here does it show that the training would go on past `max_steps`."""
        if must_stop := bool(epoch and evals_log and trainers.is_over()):
            trainers.cut_short()
        return must_stop

    def after_iteration(self, model: Any, epoch: int, evals_log: Mapping[str, Any]) -> bool:
        if not trainers.is_tuned():
            return False
        if not evals_log:
            boosting.require_evaluation("evals to train, or eval_set to fit")
            return False
        metrics = {}
        for data, histories in evals_log.items():
            for metric, history in histories.items():
                name = f"{data}/{metric}"
                if isinstance(history[-1], tuple):
                    metrics[name], metrics[f"{name}_std"] = history[-1]
                else:
                    metrics[name] = history[-1]
        remember = functools.partial(_remember, model) if isinstance(model, xgboost.Booster) else None
        boosting.report_round(epoch + 1, metrics, _FILE, remember)
        return False


def _remember(booster: Any) -> Callable[[], bytes]:
    if not _only_adds_trees(booster):
        saved = bytes(booster.save_raw("ubj"))
        return lambda: saved
    rounds = booster.num_boosted_rounds()
    return lambda: bytes(booster[:rounds].save_raw("ubj"))


@functools.lru_cache(maxsize=1)
def _only_adds_trees(booster: Any) -> bool:
    """Then a later model begins with every earlier one. Dropout and linear boosters change what they have."""
    settings = json.loads(booster.save_config())["learner"]["gradient_booster"]
    drops = settings.get("dart_train_param", {})
    return (
        settings["name"] == "gbtree"
        and settings["gbtree_train_param"]["process_type"] == "default"
        and not any(float(drops.get(name, 0)) for name in ("rate_drop", "one_drop"))
    )
