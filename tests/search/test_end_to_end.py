"""The built-in search through the real command line, broker and workers."""

import itertools
import json
import math
import runpy

import pytest

from hpod.testing import simulate

pytestmark = pytest.mark.slow


def run(box, workers=2, name=None, **keys):
    """The trials of a finished experiment, in order."""
    name = name or box.id
    box.write("experiment.yaml", json.dumps({"run": "train.py:train", "seed": 3, **keys}))
    box.hpod("run", "experiment.yaml", "--name", name, "--cpu", "--workers", workers)
    return sorted(box.json("trials", name), key=lambda each: each["number"])


def test_one_real_worker_makes_the_simulators_decisions(box):
    script = box.write(
        "train.py",
        """
        def curve(config):
            level = (config["x"] - 0.3) ** 2 + 0.1 * (config["kind"] != "b")
            return [level + config["y"] / step for step in range(1, 13)], 0.001

        def train(config, trial):
            for step in trial.steps():
                trial.report(loss=curve(config)[0][step - 1])
        """,
    )
    space = {"x": "uniform(0, 1)", "y": "uniform(0, 1)", "kind": ["a", "b", "c"]}
    keys = {"space": space, "minimize": "loss", "max_steps": 12, "step_budget": 160, "seed": 3}
    curve, configs = runpy.run_path(str(script))["curve"], []
    reports = simulate(keys, lambda config: configs.append(config) or curve(config), workers=1)
    steps = {number: step for _, number, step, _ in reports}
    real = run(box, workers=1, **keys)
    assert len(real) == len(configs) > 30
    assert [each["config"] for each in real] == configs
    # The last trial is cut off by the budget, and a real one may be a step further when it hears of that.
    assert [each["step"] for each in real[:-1]] == list(steps.values())[: len(real) - 1]
    stopped = [each for each in real if each["state"] == "stopped"]
    assert stopped and all(each["reason"].startswith(f"at rung {each['step']} ") for each in stopped)


def test_a_pbt_child_trains_its_parents_weights_at_its_own_rate(box):
    box.write(
        "train.py",
        """
        import torch

        def train(config, trial):
            model = torch.nn.Linear(1, 1, bias=False, dtype=torch.float64)
            torch.nn.init.zeros_(model.weight)
            optimizer = torch.optim.SGD(model.parameters(), lr=config["lr"])
            trial.track(model=model, optimizer=optimizer)
            for step in trial.steps():
                optimizer.zero_grad()
                (-model.weight.sum()).backward()
                optimizer.step()
                trial.report(weight=model.weight.item())
        """,
    )
    space = {"lr": "loguniform(0.01, 1)", "label": "uniform(0, 1)"}
    initial = [{"lr": 0.01, "label": 0.1}, {"lr": 0.3, "label": 0.2}]
    scheduler = {"name": "pbt", "interval": 2, "mutate": ["lr"]}
    keys = {"space": space, "initial": initial, "trials": 2, "max_steps": 4, "scheduler": scheduler}
    child, parent = run(box, maximize="weight", **keys)
    assert parent["params"] == initial[1] and parent["score"] == pytest.approx(1.2)
    rate = child["params"]["lr"]
    assert rate not in (0.01, 0.3) and child["params"]["label"] == 0.2
    shown = box.json("show", box.id, 0)
    weights = [each["metrics"]["weight"] for each in shown["history"]]
    assert weights == pytest.approx([0.01, 0.02, 0.6 + rate, 0.6 + 2 * rate])
    schedule = [(each["step"], each["params"]["lr"], each["parent"]) for each in shown["schedule"]]
    assert schedule == [(0, 0.3, None), (2, rate, 1)]


def test_repeats_show_their_spread_and_confirm_says_when_the_leaders_tie(box):
    box.write("train.py", "def train(config, trial):\n    return trial.number % 2 + config['x'] / 100")
    keys = {"space": {"x": [1, 2]}, "minimize": "loss", "repeats": 2, "confirm": {"top": 2, "seeds": 2}}
    trials = run(box, **keys)
    assert len(trials) == 8
    assert all(each["spread"]["deviation"] == pytest.approx(math.sqrt(0.5)) for each in trials)
    said = " ".join(box.hpod("wait", box.id).stdout.split())
    assert "On 2 fresh seeds" in said and "95% interval" in said and "It is a tie" in said
    assert box.json("best", box.id)["params"] == {"x": 1}


def test_a_warm_start_begins_where_an_earlier_experiment_did_well(box):
    box.write("train.py", "def train(config):\n    return abs(config['x'] - 0.7)")
    keys = {"space": {"x": "uniform(0, 1)"}, "minimize": "loss", "isolation": "reuse"}
    run(box, name=f"{box.id}-first", searcher="qmc", trials=16, **keys)
    trials = run(box, workers=1, warm_start=f"{box.id}-first", trials=3, **keys)
    assert len(trials) == 3
    assert all(each["score"] < 0.12 for each in trials)  # one time in 70 by chance


def test_the_front_of_two_objectives_equals_a_brute_force_one_over_the_export(box):
    box.write(
        "train.py",
        """
        def train(config):
            return {"cost": round(config["x"] + config["y"], 1), "gain": round(config["x"] ** 0.5, 1)}
        """,
    )
    space = {"x": "uniform(0, 1)", "y": "uniform(0, 1)"}
    run(box, space=space, minimize="cost", maximize="gain", trials=24, isolation="reuse")
    box.hpod("export", box.id, box.folder / "exported")
    points = {}
    for path in (box.folder / "exported").rglob("result.json"):
        last = json.loads(path.read_text().splitlines()[-1])
        points[int(last["trial_id"])] = (last["cost"], -last["gain"])
    beaten = {
        loser
        for (_, better), (loser, worse) in itertools.permutations(points.items(), 2)
        if better != worse and better[0] <= worse[0] and better[1] <= worse[1]
    }
    assert len(points) == 24 and beaten
    assert {each["number"] for each in box.json("trials", box.id, "--pareto")} == points.keys() - beaten
