import pytest

import hpod
from tests.harness import Sandbox

EXPERIMENT = """
run: train.py:train
minimize: val/loss
max_steps: 60
retries: 1
seed: 1
checkpoint: {keep: 2}
config: {optimizer: {decay: 0}}
space:
  kind: grid([plain, late, resumed, broken, diverged, "=1+1"])
  optimizer.lr: loguniform(0.001, 0.1)
  mixed: [true, 1, "true"]
"""
SCRIPT = """
import math

SCORES = {"plain": 0.5, "late": 0.0, "resumed": 0.25, "=1+1": 0.75}

def train(config, trial):
    kind, state = config["kind"], {"step": 0}
    trial.track(state=state)
    print(f"[bold]{kind}[/bold], attempt {trial.attempt}")
    if kind == "broken":
        raise ValueError("[red]no good")
    if kind == "plain":
        trial.report(warm_up=0)
        (trial.dir / "note.txt").write_text("kept")
    for step in trial.steps():
        state["step"] = step
        loss = math.nan if kind == "diverged" else SCORES[kind] + abs(step - 55) / 100
        metrics = {"val": {"loss": loss}, "per_class": [step, 0.5], "timesteps_total": step * 10}
        if kind == "late" and step >= 50:
            metrics |= {"late": 0, "remark": "@SUM(A1)", "date": "the user's", "config": {"own": 1}}
        trial.report(metrics, checkpoint=kind == "resumed" and step == 30)
        if kind == "resumed" and trial.attempt == 1 and step == 33:
            raise RuntimeError("once")
"""


@pytest.fixture(scope="session")
def sample(tmp_path_factory, shared_broker):
    """A sandbox whose experiment, named by its id, has run. Tests only read it."""
    box = Sandbox(tmp_path_factory.mktemp("sample"), shared_broker.home)
    box.write("train.py", SCRIPT)
    box.write("experiment.yaml", EXPERIMENT)
    box.output = box.hpod("run", "experiment.yaml", "--name", box.id, "--cpu").stdout
    box.exported = box.project / "hpod-results" / box.id
    yield box
    box.close()


@pytest.fixture
def results(sample, monkeypatch):
    monkeypatch.setenv("HPOD_HOME", str(sample.home))
    monkeypatch.delenv("HPOD_BROKER", raising=False)
    return hpod.load(sample.id)


@pytest.fixture
def kinds(results):
    return {each.params["kind"]: each for each in results.trials}
