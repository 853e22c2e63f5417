import json

SCRIPT = "def train(config): return config['x']"


def write_project(box, script=SCRIPT, **keys):
    """An experiment that is named after the sandbox, in a pool that no other test's worker serves."""
    box.write("train.py", script)
    settings = {"name": box.id, "pool": box.id, "run": "train.py:train", "minimize": "loss", "trials": 2}
    settings |= {"space": {"x": "uniform(0, 1)"}, "seed": 1}
    return box.write("experiment.yaml", json.dumps(settings | keys))


def start_worker(box, workers=2):
    return box.start("worker", "--cpu", "--workers", workers, "--pool", box.id)
