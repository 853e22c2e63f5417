"""A large state that changes at every step, and scores best at the step `peak`. It times hpod's share."""

import json
import os
import sys
import time
from pathlib import Path

import torch


def loop(config, model, steps, folder, report):
    """Returns the seconds that the steps took, and how many of them went to reporting."""
    reports_s = 0.0
    began = time.perf_counter()
    for step in steps:
        time.sleep(config["step_s"])
        model.weight.data[0, 0] = step
        if config["form"] == "overwritten":
            torch.save(model.state_dict(), folder() / "model.pt")
        elif config["form"] == "renamed":
            torch.save(model.state_dict(), "new.pt")
            os.replace("new.pt", folder() / "model.pt")
        before = time.perf_counter()
        report(abs(step - config["peak"]))
        reports_s += time.perf_counter() - before
    return time.perf_counter() - began, reports_s


def build(config):
    return torch.nn.Linear(1024, 256 * config["mebibytes"], bias=False)


def train(config, trial):
    model = build(config)
    if config["form"] == "tracked":
        trial.track(model=model)
    loop_s, reports_s = loop(
        config, model, trial.steps(), lambda: trial.checkpoint_dir, lambda loss: trial.report(loss=loss)
    )
    trial.report(loop_s=loop_s, reports_s=reports_s)


if __name__ == "__main__":
    given = json.loads(Path(sys.argv[1]).read_text())
    numbers = range(1, given["steps"] + 1)
    seconds, _ = loop(
        given,
        build(given),
        numbers,
        lambda: Path(sys.argv[2]),
        lambda loss: print(f"loss={loss}", flush=True),
    )
    print(f"loop_s={seconds}")
