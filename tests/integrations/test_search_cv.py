"""HpodSearchCV, held against scikit-learn's own searches. A fit starts a worker, so each test makes few."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import sklearn
from scipy import stats
from sklearn.base import BaseEstimator, clone
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, RandomizedSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.utils import estimator_checks
from sklearn.utils._param_validation import InvalidParameterError

import hpod
from hpod.integrations.sklearn import HpodSearchCV, experiments
from tests.harness import MARK, ROOT
from tests.manual.test_pages import blocks

pytestmark = pytest.mark.slow

X, Y = load_wine(return_X_y=True, as_frame=True)
SVM = make_pipeline(StandardScaler(), SVC())
SVM_SPACE = {"svc__C": stats.loguniform(1e-3, 1e3), "svc__gamma": stats.loguniform(1e-5, 10)}


@pytest.fixture(autouse=True)
def in_the_sandbox(box, monkeypatch):
    monkeypatch.chdir(box.project)
    monkeypatch.delenv("HPOD_BROKER", raising=False)
    for name in ("HPOD_HOME", "HPOD_SCRATCH", MARK):
        monkeypatch.setenv(name, box.env[name])


def by_scikit_learn(search, *data, **params):
    """The same candidates, in the same order, on all folds."""
    grid = [{name: [value] for name, value in each.items()} for each in search.cv_results_["params"]]
    shared = ("scoring", "refit", "cv", "error_score", "return_train_score")
    return GridSearchCV(search.estimator, grid, **{name: getattr(search, name) for name in shared}).fit(
        *data, **params
    )


def assert_same_scores(search, reference):
    assert search.cv_results_.keys() == {*reference.cv_results_, "n_folds"}
    for key, expected in reference.cv_results_.items():
        if "_test_" in key or "_train_" in key:
            np.testing.assert_allclose(search.cv_results_[key], expected, err_msg=key)


def test_poor_candidates_stop_early_and_the_search_repeats_on_two_workers():
    search = HpodSearchCV(SVM, SVM_SPACE, n_iter=20, n_jobs=2, random_state=0).fit(X, Y)
    results = search.cv_results_
    reference = by_scikit_learn(search, X, Y).cv_results_
    scores, all_scores = (
        np.array([each[f"split{i}_test_score"] for i in range(5)]).T for each in (results, reference)
    )
    ran = np.arange(5) < results["n_folds"][:, None]
    np.testing.assert_array_equal(scores, np.where(ran, all_scores, np.nan))
    np.testing.assert_allclose(results["mean_test_score"], np.nanmean(scores, axis=1))
    np.testing.assert_allclose(results["std_test_score"], np.nanstd(scores, axis=1), atol=1e-12)

    whole = results["n_folds"] == 5
    assert len(whole) == 20 and (~whole).sum() >= 5
    assert results["rank_test_score"][whole].max() < results["rank_test_score"][~whole].min()
    assert search.best_index_ == results["mean_test_score"].argmax() and whole[search.best_index_]
    assert search.best_score_ > 0.97
    assert hpod.load(search.experiment_name_).best.score == pytest.approx(search.best_score_)
    assert list(search.feature_names_in_) == list(X.columns)
    assert pickle.loads(pickle.dumps(search)).score(X, Y) == search.best_estimator_.score(X, Y)

    again = clone(search).fit(X, Y).cv_results_
    assert again["params"] == results["params"] and list(again["n_folds"]) == list(results["n_folds"])


def test_any_object_is_a_choice_and_a_callable_chooses_among_whole_candidates():
    class Halves:
        def rvs(self, random_state):
            return random_state.randint(1, 5) / 2

    pipeline = Pipeline([("scale", MinMaxScaler()), ("reduce", "passthrough"), ("model", SVC())])
    neighbours = KNeighborsClassifier()
    distributions = [
        {"scale__feature_range": [(0, 1), (-1, 1)], "model__C": Halves(), "model__gamma": stats.expon()},
        {"reduce": [PCA(2), PCA(2), None], "model": [neighbours], "model__n_neighbors": stats.randint(1, 9)},
        {"model__class_weight": [{0: 5}, "balanced"], "model__C": np.logspace(-1, 1, 500)},
    ]

    def worst(results):
        return results["mean_test_loss"].argmax()

    scoring = {"top/1": "accuracy", "loss": lambda model, X, y: (model.predict(X) != y).mean()}
    options = {"scoring": scoring, "refit": worst, "cv": 3, "return_train_score": True}
    search = HpodSearchCV(pipeline, distributions, n_iter=10, random_state=0, **options).fit(X, Y)
    reference = by_scikit_learn(search, X, Y)
    assert_same_scores(search, reference)
    assert {frozenset(each) for each in search.cv_results_["params"]} == set(map(frozenset, distributions))
    assert set(search.cv_results_["param_scale__feature_range"].compressed()) <= {(0, 1), (-1, 1)}
    assert search.best_index_ == reference.best_index_ and not hasattr(search, "best_score_")
    assert not hasattr(neighbours, "classes_")


@pytest.mark.parametrize("routing", [False, True])
def test_groups_and_weights_reach_the_splitter_the_fit_and_the_scorer(routing):
    params = {"groups": np.arange(len(Y)) % 7, "sample_weight": np.random.default_rng(0).random(len(Y))}
    with sklearn.config_context(enable_metadata_routing=routing):
        model = (
            Ridge().set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
            if routing
            else Ridge()
        )
        search = HpodSearchCV(model, {"alpha": [1, 10]}, cv=GroupKFold(3)).fit(X, Y, **params)
        reference = by_scikit_learn(search, X, Y, **params)
    assert_same_scores(search, reference)
    np.testing.assert_allclose(search.predict(X), reference.predict(X))


def test_failed_fits_get_the_error_score_and_their_warnings_reach_the_caller():
    class Fragile(LogisticRegression):
        def fit(self, X, y):
            if self.C == 2:
                os._exit(3)
            return super().fit(X, y)

    search = HpodSearchCV(Fragile(max_iter=1), {"C": [-1, 1, 2]}, cv=2, error_score=0, refit=False)
    with pytest.warns(UserWarning) as caught:
        search.fit(X, Y)
    assert sorted(each.category.__name__ for each in caught if each.category is not ResourceWarning) == [
        ConvergenceWarning.__name__,
        FitFailedWarning.__name__,
    ]
    assert "4 fits failed out of a total of 6" in str(caught.pop(FitFailedWarning).message)
    assert sorted(search.cv_results_["mean_test_score"]) == [0, 0, search.best_score_]
    assert search.best_params_ == {"C": 1}


def test_an_error_that_is_to_be_raised_ends_the_search_as_itself():
    search = HpodSearchCV(SVC(), {"C": stats.uniform(-2, 1)}, n_iter=1000, error_score="raise")
    with pytest.raises(InvalidParameterError, match="'C' parameter of SVC"):
        search.fit(X, Y)
    assert len(hpod.connect().experiments()[-1].trials()) <= 2


def test_nested_cross_validation_under_joblib_with_the_scripts_own_classes(box):
    box.write("steps.py", "def double(X):\n    return 2 * X\n")
    box.write(
        "script.py",
        """
        from sklearn.datasets import load_wine
        from sklearn.model_selection import GridSearchCV, cross_val_score
        from sklearn.neighbors import KNeighborsClassifier
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import FunctionTransformer
        from hpod.integrations.sklearn import HpodSearchCV
        import steps

        class Own(KNeighborsClassifier):
            pass

        data = load_wine(return_X_y=True)
        given = make_pipeline(FunctionTransformer(steps.double), Own()), {"own__n_neighbors": [1, 50]}
        scores = cross_val_score(HpodSearchCV(*given, cv=3), *data, cv=2, n_jobs=2, error_score="raise")
        assert list(scores) == list(cross_val_score(GridSearchCV(*given, cv=3), *data, cv=2))
        """,
    )
    assert not box.python("script.py").stderr


def test_large_data_is_unpacked_once_and_does_not_stay_in_the_broker(box):
    scratch = box.env["HPOD_SCRATCH"]

    class Witness(BaseEstimator):
        def __init__(self, number=0):
            self.number = number

        def fit(self, X):
            return self

        def score(self, X):
            files = (os.path.join(folder, name) for folder, _, names in os.walk(scratch) for name in names)
            return sum(os.path.getsize(each) > 1 << 20 for each in files if "_hpod_pickled" in each)

    (box.project / "unrelated.bin").write_bytes(bytes(2 << 20))
    before = {each.name for each in hpod.connect().experiments()}
    search = HpodSearchCV(Witness(), {"number": range(4)}, cv=2, n_jobs=2).fit(np.zeros((5000, 1000)))
    assert list(search.cv_results_["mean_test_score"]) == [1] * 4
    assert search.experiment_name_ is None and {each.name for each in hpod.connect().experiments()} <= before


def test_only_the_latest_searches_stay_and_none_that_is_in_use_goes(box, monkeypatch):
    monkeypatch.setattr(experiments, "_KEPT", 1)
    gone = int(subprocess.check_output([sys.executable, "-c", "import os; print(os.getpid())"]))
    box.write("train.py", "def train(config): ...")
    client = hpod.connect()
    for each in client.experiments():  # the process id in an earlier search's name may be in use again
        if each.name.startswith("searchcv-"):
            each.delete()

    def submit(name):
        return client.submit({"run": "train.py:train", "minimize": "loss", "pool": box.id}, name=name)

    in_use = submit(f"searchcv-{experiments._host()}-{os.getppid()}-000000")
    elsewhere = submit(f"searchcv-00000000-{gone}-000000")
    users = submit("searchcv-mine")
    with experiments.new_experiment(keep=True) as older:
        submit(older).cancel()
    with experiments.new_experiment(keep=True) as latest:
        submit(latest).cancel()
        submit(f"searchcv-{experiments._host()}-{gone}-000000")
    left = [each for each in client.experiments() if each.name.startswith("searchcv-")]
    assert [each.name for each in left] == [in_use.name, elsewhere.name, users.name, latest]
    for each in left:
        each.delete()


def test_it_has_the_arguments_of_randomized_search():
    assert HpodSearchCV(SVM, {}).get_params(False) == RandomizedSearchCV(SVM, {}).get_params(False) | {
        "stop_early": True
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"param_distributions": {"C": []}}, r"param_distributions\['C'\]: the list is empty"),
        ({"param_distributions": {"C": 1}}, "not iterable or a distribution"),
        ({"cv": []}, "cv gives no splits"),
        ({"n_iter": 0}, "'n_iter' parameter"),
        ({"scoring": ["accuracy", "f1_macro"]}, "refit must be set to a scorer key"),
    ],
)
def test_bad_arguments_are_refused_before_anything_starts(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        HpodSearchCV(SVC(), {"C": [1]}).set_params(**arguments).fit(X, Y)


# All of them take over a hundred fits: python -m benchmarks.search_cv --checks
@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_estimators_unfitted",
        "check_set_params",
        "check_estimators_overwrite_params",
    ],
)
def test_scikit_learns_checks_that_fit_at_most_once(check):
    search = HpodSearchCV(Ridge(), {"alpha": [0.1, 1.0]}, cv=2, error_score="raise")
    getattr(estimator_checks, check)("HpodSearchCV", search)


def test_it_takes_several_outputs_if_its_estimator_does():
    searches = [HpodSearchCV(each, {}) for each in (Ridge(), SVC())]
    assert [sklearn.utils.get_tags(each).target_tags.multi_output for each in searches] == [True, False]


def test_the_manuals_example(box):
    box.write("script.py", blocks(ROOT / "docs/scikit-learn.md", "python")[0])
    assert float(box.python("script.py").stdout.split()[0]) > 0.97


def test_the_manuals_example_of_a_callback(box):
    check = "print(winner.score(X[300:], y[300:]))"
    box.write("script.py", blocks(ROOT / "docs/scikit-learn.md", "python")[1] + check)
    assert float(box.python("script.py").stdout) > 0.3
