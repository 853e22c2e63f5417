"""An experiment whose trials go only as far as a test lets them."""

import json

TRAINING = """
    import pathlib, time

    def train(config, trial):
        gate = pathlib.Path(config["gate"])
        state = {}
        trial.track(state=state)
        for step in trial.steps():
            print(f"before step {step}", end="\\r", flush=True)
            while step > int(gate.read_text() or 0):
                time.sleep(0.05)
            print("\\x1b[K" + config["word"], "step", step, flush=True)
            trial.report(loss=config["x"] + 1 / step)
"""


class Gated:
    def __init__(self, box, **keys):
        self.box = box
        self.name = f"live-{box.id}"
        self._gate = box.folder / "gate"
        self._keys = keys
        self.allow(3)
        box.write("train.py", TRAINING)
        self.submit("reached")

    def submit(self, word):
        """Its trials print `word` at each step."""
        settings = {"name": self.name, "run": "train.py:train", "minimize": "loss", "pool": self.box.id}
        settings |= {"trials": 3, "max_steps": 50, "searcher": "random", "scheduler": "none", "seed": 1}
        settings |= {"config": {"gate": str(self._gate), "word": word}, "space": {"x": "uniform(0, 1)"}}
        self.box.hpod("submit", self.box.write("experiment.json", json.dumps(settings | self._keys)))

    def allow(self, step):
        self._gate.write_text(str(step))

    def worker(self, *options, env=None):
        return self.box.start("worker", "--pool", self.box.id, *options, env=env)
