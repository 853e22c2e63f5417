"""XGBoost and LightGBM, in every way that they train. Each trial is one such way."""

import pickle

import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn.datasets import load_diabetes

import hpod
from hpod.integrations.lightgbm import HpodCallback as LightgbmCallback
from hpod.integrations.xgboost import HpodCallback as XgboostCallback
from tests.job import Job, outcomes

pytestmark = pytest.mark.slow

X, Y = load_diabetes(return_X_y=True)
ROUNDS = 40
COMMON = f"""
import pickle
from sklearn.datasets import load_diabetes

X, y = load_diabetes(return_X_y=True)

def interrupt(way, round):
    if (way, round, hpod.current_trial().attempt) == ("killed", 20, 1):
        os.kill(os.getpid(), signal.SIGKILL)

def train(config):
    way = config["way"]
    boost(way, {ROUNDS} * (2 if way == "longer" else 1))
    hpod.report(tested=1)
"""
SCHEDULER = """
import hpod

class Script(hpod.Scheduler):
    def on_result(self, trial, result):
        return hpod.Decision("stop") if (trial.params["way"], result.step) == ("stopped", 20) else None
"""
XGBOOST = """
import xgboost
from hpod.integrations.xgboost import HpodCallback

class Interrupt(xgboost.callback.TrainingCallback):
    def after_iteration(self, model, epoch, evals_log):
        interrupt(self.way, epoch)

def boost(way, rounds):
    callbacks = [HpodCallback(), Interrupt()]
    callbacks[1].way = way
    params = {"eta": 0.4, "nthread": 1, "subsample": 0.8}
    params |= {"dart": {"booster": "dart", "rate_drop": 0.05}}.get(way, {})
    params = {"booster": "gblinear", "nthread": 1, "eta": 1.0} if way == "linear" else params
    data, evals = xgboost.DMatrix(X[:300], y[:300]), [(xgboost.DMatrix(X[300:], y[300:]), "validation_0")]
    if way == "sklearn":
        model = xgboost.XGBRegressor(n_estimators=rounds, callbacks=callbacks[:1], n_jobs=1)
        model.fit(X[:300], y[:300], eval_set=[(X[300:], y[300:])], verbose=False)
        pickle.dumps(model.fit(X, y))
    elif way == "cv":
        xgboost.cv(params, data, rounds, callbacks=callbacks)
    else:
        callbacks += [xgboost.callback.EarlyStopping(5, save_best=True)] * (way == "patience")
        evals = [] if way == "blind" else evals
        xgboost.train(params, data, rounds, evals=evals, callbacks=callbacks, verbose_eval=False)
"""
LIGHTGBM = """
import lightgbm
from hpod.integrations.lightgbm import HpodCallback

def never_better(predictions, data):
    return "never_better", 1.0, False

def boost(way, rounds):
    callbacks = [HpodCallback(), lambda env: interrupt(way, env.iteration)]
    params = {"learning_rate": 0.4, "num_threads": 1, "verbose": -1, "metric": "rmse", "min_child_samples": 5}
    params |= {"dart": {"boosting": "dart", "skip_drop": 0}}.get(way, {})
    data = lightgbm.Dataset(X[:300], y[:300])
    if way == "sklearn":
        model = lightgbm.LGBMRegressor(n_estimators=rounds, **params)
        model.fit(X[:300], y[:300], eval_set=[(X[300:], y[300:])], callbacks=callbacks)
        assert b"hpod" not in pickle.dumps(model)
    elif way == "cv":
        lightgbm.cv(params, data, rounds, stratified=False, callbacks=callbacks)
    else:
        # Early stopping by the other metric cuts the booster back to its first round.
        callbacks += [lightgbm.early_stopping(15, verbose=False)] * (way == "patience")
        valid = [] if way == "blind" else [lightgbm.Dataset(X[300:], y[300:])]
        more = {"feval": never_better, "keep_training_booster": way == "kept"}
        booster = lightgbm.train(params, data, rounds, valid, callbacks=callbacks, **more)
        assert b"hpod" not in pickle.dumps(booster)
        assert pickle.loads(pickle.dumps(booster)).current_iteration() == booster.current_iteration()
"""


def predict_by_xgboost(folder):
    return xgboost.Booster(model_file=folder / "model.ubj").predict(xgboost.DMatrix(X[300:]))


def predict_by_lightgbm(folder):
    return lightgbm.Booster(model_file=folder / "model.txt").predict(X[300:])


@pytest.mark.parametrize(
    ("code", "objective", "predict", "own_way"),
    [
        (XGBOOST, "validation_0/rmse", predict_by_xgboost, "linear"),
        (LIGHTGBM, "valid_0/rmse", predict_by_lightgbm, "kept"),
    ],
    ids=["xgboost", "lightgbm"],
)
def test_the_model_that_is_kept_earns_the_score(box, monkeypatch, code, objective, predict, own_way):
    with_model = ["native", "sklearn", "dart", "patience", "stopped", "longer", "killed", own_way]
    ways = [*with_model, "blind"]
    box.write("script.py", SCHEDULER)
    keys = {"space": {"way": f"grid([{', '.join(ways)}])"}, "trials": len(ways), "max_steps": ROUNDS}
    keys |= {"scheduler": "script.py:Script", "checkpoint": {"keep": len(ways)}, "isolation": "reuse"}
    job = Job(box, COMMON + code, minimize=objective, **keys)
    shown = {each["params"]["way"]: each for each in job.run()}
    assert not job.status()["warnings"]

    monkeypatch.setenv("HPOD_HOME", str(box.home))
    monkeypatch.delenv("HPOD_BROKER", raising=False)
    trials = {each.params["way"]: each for each in hpod.load(job.name).trials}
    for way in with_model:
        error = np.sqrt(np.mean((predict(trials[way].checkpoint()) - Y[300:]) ** 2))
        assert error == pytest.approx(trials[way].score, rel=1e-5), way
        assert shown[way]["checkpoint_step"] == shown[way]["score_step"], way
        assert 1 < shown[way]["score_step"] < shown[way]["step"], way

    assert [(shown[way]["state"], shown[way]["step"]) for way in ("native", "stopped", "longer")] == [
        ("completed", ROUNDS),
        ("stopped", 20),
        ("completed", ROUNDS),
    ]
    assert [way for way in ways if shown[way]["cut_short"]] == ["stopped", "longer"]
    assert [way for way in ways if "tested" not in shown[way]["last"]] == ["stopped", "blind"]
    assert outcomes(shown["killed"]) == ["crashed", "completed"]
    assert shown["killed"]["score"] == shown["native"]["score"]
    assert job.steps(ways.index("killed")) == job.steps(ways.index("native"))
    assert "eval_set to fit" in shown["blind"]["reason"]


@pytest.mark.parametrize(
    ("code", "held_out"), [(XGBOOST, "test"), (LIGHTGBM, "valid")], ids=["xgboost", "lightgbm"]
)
def test_a_cross_validation_reports_its_mean_and_ends_at_max_steps(box, code, held_out):
    (trial,) = Job(box, COMMON + code, minimize=f"{held_out}/rmse", space={"way": ["cv"]}, max_steps=9).run()
    assert (trial["step"], trial["cut_short"], trial["checkpoint_step"]) == (9, True, None)
    assert trial["last"]["tested"] and 0 < trial["last"][held_out]["rmse_std"] < trial["score"]


def test_outside_hpod_they_do_nothing():
    callbacks = [pickle.loads(pickle.dumps(XgboostCallback()))]
    assert xgboost.train({}, xgboost.DMatrix(X, Y), 3, callbacks=callbacks).num_boosted_rounds() == 3
    booster = lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, Y), 3, callbacks=[LightgbmCallback()])
    assert booster.current_iteration() == 3
