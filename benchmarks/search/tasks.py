"""The benchmark's tasks. Each has a space, and gives a learning curve for a configuration."""

import json
import warnings
from collections.abc import Sequence

import numpy as np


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


class LcBench:
    steps = 51

    def __init__(self, name, code, reference, session):
        self.name, self.best, self.median = name, reference["best"], reference["median"]
        self._code, self._session = code, session
        self.space = {
            "batch_size": "loguniform(16, 512, discrete=True)",
            "learning_rate": "loguniform(1e-4, 0.1)",
            "momentum": "uniform(0.1, 0.99)",
            "weight_decay": "uniform(1e-5, 0.1)",
            "num_layers": "uniform(1, 5, discrete=True)",
            "max_units": "loguniform(64, 1024, discrete=True)",
            "max_dropout": "uniform(0, 1)",
        }

    def start(self, seed):
        return self._curve

    def _predict(self, config, epochs):
        rows = np.array([[epoch, *(config[name] for name in self.space)] for epoch in epochs], np.float32)
        codes = np.full((len(rows), 1), self._code, np.int32)
        return self._session.run(None, {"x_cat": codes, "x_cont": rows})[0].astype(float)

    def _curve(self, config):
        # Epoch 1 behaves like an untrained network, which would handicap the pruners.
        first = self._predict(config, [2, 3, 52])

        def chunks():
            yield (1 - first[:2, 1] / 100).tolist()
            for epochs in (range(4, 10), range(10, 53)):
                yield (1 - self._predict(config, epochs)[:, 1] / 100).tolist()

        return Curve(self.steps, chunks()), first[2, 0] / 52


class TaskSet:
    """A table of 1,000 runs. A suggestion trains the nearest row that the search has not yet used."""

    def __init__(self, path):
        table = np.load(path)
        self.name = path.stem
        settings = table["hp"].astype(float)
        settings[:, 1:3] = 1 - settings[:, 1:3]
        logs = np.log(settings)
        self._rows = (logs - logs.min(0)) / (logs.max(0) - logs.min(0))
        self._curves = np.fmin(table["valid"][:, 1:].astype(float), 10)
        self.steps = self._curves.shape[1]
        self.best, self.median = self._curves.min(), np.median(self._curves.min(1))
        self.space = {f"x{index}": "uniform(0, 1)" for index in range(logs.shape[1])}

    def start(self, seed):
        used = np.zeros(len(self._rows))

        def curve(config):
            distances = ((self._rows - [config[name] for name in self.space]) ** 2).sum(1)
            row = np.argmin(distances + used)
            used[row] += 1000  # once every row is used, they are all offered again
            return self._curves[row].tolist(), 1.0

        return curve


class Digits:
    """Real training of a network on scikit-learn's digits. Its regret is the validation loss itself."""

    name, steps, best, median = "digits", 20, 0.0, 1.0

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
        return lambda config: (Curve(self.steps, self._train(dict(config), generator.randint(2**31))), 1.0)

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


def load(suite, data):
    if suite == "digits":
        return [Digits()]
    if suite == "taskset":
        return [TaskSet(path) for path in sorted((data / "taskset").glob("*.npz"))]
    import onnxruntime

    folder, options = data / "lcbench", onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    codes = json.loads((folder / "encoding.json").read_text())["OpenML_task_id"]
    references = json.loads((folder / "reference.json").read_text())
    return [LcBench(name, codes[name], reference, session) for name, reference in references.items()]
