"""HpodSearchCV against RandomizedSearchCV, by the number of fits: python -m benchmarks.search_cv"""

import argparse
import collections
import os

import numpy as np
from scipy.stats import loguniform, randint, sem, uniform
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from benchmarks.bench import Bench
from hpod.integrations.sklearn import HpodSearchCV

FOLDS = 5
SVC_SPACE = {"svc__C": loguniform(1e-3, 1e3), "svc__gamma": loguniform(1e-5, 10)}
SVR_SPACE = {
    "svr__C": loguniform(1e-2, 1e3),
    "svr__gamma": loguniform(1e-4, 10),
    "svr__epsilon": uniform(0, 50),
}
TREE_SPACE = {
    "max_depth": randint(2, 20),
    "min_samples_leaf": randint(1, 20),
    "max_features": uniform(0.05, 0.6),
    "criterion": ["gini", "entropy"],
}
TASKS = {
    "breast_cancer": (make_pipeline(StandardScaler(), SVC()), SVC_SPACE),
    "diabetes": (make_pipeline(StandardScaler(), SVR()), SVR_SPACE),
    "digits": (DecisionTreeClassifier(random_state=0), TREE_SPACE),
    "wine": (make_pipeline(StandardScaler(), SVC()), SVC_SPACE),
}


def race(task: str, n_iter: int, seed: int) -> tuple[float, float, float, float]:
    """The rival's best score, hpod's within half of the rival's fits, hpod's at its end, and hpod's fits."""
    data = getattr(datasets, f"load_{task}")(return_X_y=True)
    options = {"n_iter": n_iter, "cv": FOLDS, "random_state": seed, "refit": False}
    rival = RandomizedSearchCV(*TASKS[task], **options).fit(*data)
    search = HpodSearchCV(*TASKS[task], **options).fit(*data)
    folds = search.cv_results_["n_folds"]
    counts = (folds == FOLDS) & (folds.cumsum() <= n_iter * FOLDS / 2)
    return (
        rival.best_score_,
        search.cv_results_["mean_test_score"][counts].max(),
        search.best_score_,
        folds.sum(),
    )


def compare(tasks: list[str], n_iter: int, seeds: int) -> None:
    for task in tasks:
        rival, half, end, fits = np.array([race(task, n_iter, seed) for seed in range(seeds)]).T
        print(
            f"{task}: RandomizedSearchCV {rival.mean():.4f} ± {sem(rival):.4f} in {n_iter * FOLDS} fits; "
            f"hpod {half.mean():.4f} ± {sem(half):.4f} in at most half of them, "
            f"as good or better on {(half >= rival - 1e-12).sum()} of {seeds} seeds; "
            f"at its end {end.mean():.4f} in {fits.mean():.0f} fits",
            flush=True,
        )


def run_checks(kinds: list[str]) -> None:
    given = {
        "classifier": (LogisticRegression(), {"C": [0.1, 1.0]}),
        "regressor": (Ridge(), {"alpha": [0.1, 1.0]}),
    }
    for kind in kinds:
        search = HpodSearchCV(*given[kind], n_iter=2, cv=2, error_score="raise", random_state=0)
        results = check_estimator(search, on_fail=None, on_skip=None)
        print(f"{kind}: {dict(collections.Counter(each['status'] for each in results))}", flush=True)
        for each in results:
            if each["status"] != "passed":
                print(f"  {each['check_name']} {each['status']}: {each['exception']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=TASKS)
    parser.add_argument("--n-iter", type=int, default=40)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument(
        "--checks", nargs="*", choices=["classifier", "regressor"], help="run scikit-learn's checks"
    )
    options = parser.parse_args()
    with Bench() as bench:
        bench.hpod("broker", "start")
        os.environ.pop("HPOD_BROKER", None)
        os.environ["HPOD_HOME"] = bench.env["HPOD_HOME"]
        if options.checks is None:
            compare(options.tasks, options.n_iter, options.seeds)
        else:
            run_checks(options.checks or ["classifier", "regressor"])


if __name__ == "__main__":
    main()
