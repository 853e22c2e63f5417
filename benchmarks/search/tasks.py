"""The benchmark's tasks.

Each has a `space`, the `steps` of its longest training (None: one value per trial), its `best` and
`median` score, and `training_s`, the mean cost of a training. `start(seed)` gives a function from a
configuration to a Training.
"""

import functools
import json
import random
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpod.spec.space import Space

_XGBOOST_TASKS = ("12", "16", "1501", "40499")  # OpenML's ids
#: The tables of a family, as patterns in the data folder.
_TABLES = {
    "taskset": ["taskset/*.npz"],
    "vision": ["opda/alexnet.npz"],
    "finetune": ["opda/deberta*.npz", "nmtlc/finetune_*.npz"],
    "translate": ["nmtlc/scratch_*.npz"],
    "rl": ["arlbench/*.npz"],
}


class Training(NamedTuple):
    values: Sequence[float]
    seconds: list[float]  # of each step
    worth: float | None = None  # where values are noisy: the configuration's mean score over all seeds


class Curve(Sequence):
    """Computes a step only when it is asked for, so that a stopped trial costs the benchmark little."""

    def __init__(self, steps, chunks):
        self._steps, self._chunks, self._values = steps, chunks, []

    def __len__(self):
        return self._steps

    def __getitem__(self, step):
        if step >= self._steps:
            raise IndexError(step)
        while step >= len(self._values):
            self._values += next(self._chunks)
        return self._values[step]


@functools.cache
def _surrogate(folder):
    """One of YAHPO Gym's, and the codes of its categories."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    return session, json.loads((folder / "encoding.json").read_text())


def _draws(space, count):
    parsed, generator = Space.from_dict(space), random.Random(0)
    return [parsed.sample(generator) for _ in range(count)]


class LcBench:
    steps = 51

    def __init__(self, folder, name, reference):
        self.name, self.best, self.median = name, reference["best"], reference["median"]
        self._session, codes = _surrogate(folder)
        self._code = codes["OpenML_task_id"][name]
        self.space = {
            "batch_size": "loguniform(16, 512, discrete=True)",
            "learning_rate": "loguniform(1e-4, 0.1)",
            "momentum": "uniform(0.1, 0.99)",
            "weight_decay": "uniform(1e-5, 0.1)",
            "num_layers": "uniform(1, 5, discrete=True)",
            "max_units": "loguniform(64, 1024, discrete=True)",
            "max_dropout": "uniform(0, 1)",
        }
        self.training_s = self._predict([(52, each) for each in _draws(self.space, 2000)])[:, 0].mean()

    def start(self, seed):
        return self._train

    def _predict(self, pairs):
        """The seconds so far and the accuracy in percent, for each pair of an epoch and a configuration."""
        rows = np.array(
            [[epoch, *(config[name] for name in self.space)] for epoch, config in pairs], np.float32
        )
        codes = np.full((len(rows), 1), self._code, np.int32)
        return self._session.run(None, {"x_cat": codes, "x_cont": rows})[0].astype(float)

    def _train(self, config):
        # Epoch 1 behaves like an untrained network, which would handicap the pruners.
        first = self._predict([(epoch, config) for epoch in (2, 3, 52)])

        def chunks():
            yield (1 - first[:2, 1] / 100).tolist()
            for epochs in (range(4, 10), range(10, 53)):
                yield (1 - self._predict([(epoch, config) for epoch in epochs])[:, 1] / 100).tolist()

        return Training(Curve(self.steps, chunks()), [max(0.0, first[2, 0]) / self.steps] * self.steps)


class Xgboost:
    """If it is not `timed`, every trial costs the same, and a search is 60 trials."""

    steps = None

    def __init__(self, folder, name, timed):
        self.name, self._timed = name, timed
        self._session, self._codes = _surrogate(folder)
        # In the surrogate's order. No method is told which parameters a booster ignores.
        self._numbers = {
            "nrounds": "loguniform(7, 2981, discrete=True)",
            "eta": "loguniform(9.2e-4, 1)",
            "gamma": "loguniform(4.6e-5, 7.38)",
            "lambda": "loguniform(9.2e-4, 1096)",
            "alpha": "loguniform(9.2e-4, 1096)",
            "subsample": "uniform(0.1, 1)",
            "max_depth": "uniform(1, 15, discrete=True)",
            "min_child_weight": "loguniform(2.72, 148)",
            "colsample_bytree": "uniform(0.01, 1)",
            "colsample_bylevel": "uniform(0.01, 1)",
            "rate_drop": "uniform(0, 1)",
            "skip_drop": "uniform(0, 1)",
        }
        choices = {"booster": ["gblinear", "gbtree", "dart"], "impute": ["mean", "median", "hist"]}
        self.space = choices | self._numbers
        errors, seconds = self._predict(_draws(self.space, 20_000))
        self.best, self.median = errors.min(), np.median(errors)
        self.training_s = seconds.mean() if timed else 2.0

    def start(self, seed):
        def train(config):
            errors, seconds = self._predict([config])
            return Training(errors.tolist(), seconds.tolist() if self._timed else [0.975])

        return train

    def _predict(self, configs):
        codes, categories, numbers = self._codes, [], []
        linear = {"nrounds", "lambda", "alpha", "subsample"}
        used = {"gblinear": linear, "gbtree": self._numbers.keys() - {"rate_drop", "skip_drop"}}
        for config in configs:
            booster = config["booster"]
            imputer = codes["num.impute.selected.cpo"][f"impute.{config['impute']}"]
            categories.append([codes["task_id"][self.name], codes["booster"][booster], imputer])
            values = [config[name] * (name in used.get(booster, self._numbers)) for name in self._numbers]
            numbers.append([*values, 1, 10])  # all of the data, and all ten folds
        inputs = {"x_cat": np.array(categories, np.int32), "x_cont": np.array(numbers, np.float32)}
        outputs = self._session.run(None, inputs)[0].astype(float)
        return 1 - outputs[:, 0], outputs[:, 6].clip(0)


class Table:
    """Recorded runs. A suggestion trains the nearest unused one or, where each has seeds, a drawn seed."""

    def __init__(self, path):
        table = _as_runs(dict(np.load(path)))
        self.name = path.stem
        self._units = table["unit"]
        self._values = table["valid"].astype(float).reshape(len(self._units), -1, table["valid"].shape[-1])
        recorded = np.isfinite(self._values)
        self._seconds = np.nan_to_num(table.get("cost", recorded).astype(float)).reshape(recorded.shape)
        self._lengths = (recorded * np.arange(1, recorded.shape[2] + 1)).max(2).clip(1)
        lowest = np.where(recorded, self._values, np.inf).min(2)
        worst = lowest[np.isfinite(lowest)].max()
        self._values[~recorded] = worst
        self._scores = lowest.clip(max=worst).mean(1)
        self._sizes = {
            each["name"]: len(each.get("choices", ())) * (each["kind"] == "choice") for each in table["space"]
        }
        self.space = {name: list(range(size)) or "uniform(0, 1)" for name, size in self._sizes.items()}
        self.steps = recorded.shape[2]
        self.best, self.median = self._scores.min(), np.median(self._scores)
        self.training_s = self._seconds.sum(2).mean()

    def start(self, seed):
        uses, generator = np.zeros(len(self._units)), random.Random(seed)
        seeds = self._values.shape[1]
        sizes = np.array(list(self._sizes.values()))

        def train(config):
            wanted = np.array([config[name] for name in self.space]) / np.maximum(sizes - 1, 1)
            apart = np.nan_to_num(np.abs(self._units - wanted))
            apart[:, sizes > 0] = apart[:, sizes > 0] > 1e-6
            row = np.argmin((apart**2).sum(1) + 1000 * uses)  # once all are used, they are offered again
            uses[row] += seeds == 1
            run = (row, generator.randrange(seeds))
            steps = slice(self._lengths[run])
            worth = self._scores[row] if seeds > 1 else None
            return Training(self._values[run][steps].tolist(), self._seconds[run][steps].tolist(), worth)

        return train


def _as_runs(table):
    if "hp" not in table:
        return table | {"space": json.loads(str(table["space"]))}
    settings = table["hp"].astype(float)  # TaskSet's
    settings[:, 1:3] = 1 - settings[:, 1:3]
    logs = np.log(settings)
    return {
        "space": [{"name": f"x{index}", "kind": "linear"} for index in range(logs.shape[1])],
        "unit": (logs - logs.min(0)) / (logs.max(0) - logs.min(0)),
        "valid": np.fmin(table["valid"][:, 1:], 10),
    }


class Digits:
    """Real training of a network on scikit-learn's digits. Its regret is the validation loss itself."""

    name, steps, best, median, training_s = "digits", 20, 0.0, 1.0, 20.0

    def __init__(self):
        from sklearn.datasets import load_digits
        from sklearn.model_selection import train_test_split

        images, labels = load_digits(return_X_y=True)
        self._data = train_test_split((images / 16).astype(np.float32), labels, test_size=0.4, random_state=0)
        self.space = {
            "solver": ["adam", "sgd"],
            "activation": ["relu", "tanh", "logistic"],
            "layers": "uniform(1, 3, discrete=True)",
            "width": "loguniform(8, 128, discrete=True)",
            "batch_size": [32, 64, 128, 256],
            "learning_rate_init": "loguniform(1e-5, 1)",
            "alpha": "loguniform(1e-6, 1)",
            "momentum": {"prior": "uniform(0, 0.99)", "when": 'solver == "sgd"'},
            "nesterovs_momentum": {"prior": [True, False], "when": 'solver == "sgd"'},
            "beta_1": {"prior": "uniform(0.5, 0.99)", "when": 'solver == "adam"'},
        }

    def start(self, seed):
        generator = np.random.RandomState(seed)

        def train(config):
            values = Curve(self.steps, self._train(dict(config), generator.randint(2**31)))
            return Training(values, [1.0] * self.steps)

        return train

    def _train(self, config, seed):
        from sklearn.neural_network import MLPClassifier

        train, valid, train_labels, valid_labels = self._data
        sizes = [config.pop("width")] * config.pop("layers")
        model = MLPClassifier(sizes, random_state=np.random.RandomState(seed), **config)
        while True:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                try:
                    model.partial_fit(train, train_labels, classes=range(10))
                    right = model.predict_proba(valid)[np.arange(len(valid)), valid_labels]
                    loss = float(np.fmin(-np.log(right + 1e-12).mean(), 10))
                except ValueError:  # the weights are no longer finite
                    loss = 10.0
            yield [loss]


def load(family, data):
    """No tasks, if the folder lacks the family's data."""
    if family == "digits":
        return [Digits()]
    if family in _TABLES:
        return [Table(path) for pattern in _TABLES[family] for path in sorted(data.glob(pattern))]
    folder = data / ("lcbench" if family == "lcbench" else "rbv2_xgboost")
    if not folder.is_dir():
        return []
    if family == "lcbench":
        return [
            LcBench(folder, *each) for each in json.loads((folder / "reference.json").read_text()).items()
        ]
    return [Xgboost(folder, name, timed=family == "xgb-time") for name in _XGBOOST_TASKS]
