"""What keeping its best state costs a trial: python -m benchmarks.saving [MIB STEPS STEP_S [FORM...]]"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch

from benchmarks.bench import TRAINING, Bench
from hpod.client.client import Client

FORMS = ("tracked", "overwritten", "renamed", "printed")


def main(mebibytes: str = "200", steps: str = "60", step_s: str = "0.1", *forms: str) -> None:
    print("| state | best step | loop | hpod's share | weights kept from step |")
    print("|---|---|---|---|---|")
    with Bench() as bench:
        bench.hpod("broker", "start")
        bench.start("worker", "--cpu", "--workers", 1)
        for form in forms or FORMS:
            for peak in (int(steps), int(steps) * 2 // 3):
                config = {"mebibytes": int(mebibytes), "steps": int(steps), "step_s": float(step_s)}
                measure = as_command if form == "printed" else as_function
                name, loop_s, own_s = measure(bench, config | {"form": form, "peak": peak})
                kept = kept_step(bench, name)
                print(f"| {form} | {peak} | {loop_s:.1f} s | {own_s / loop_s:.1%} | {kept} |", flush=True)


def as_function(bench: Bench, config: dict[str, Any]) -> tuple[str, float, float]:
    name = bench.submit("heavy", trials=1, max_steps=config["steps"], config=config)
    bench.wait(name)
    last = bench.last_metrics(name)
    return name, last["loop_s"], last["reports_s"]


def as_command(bench: Bench, config: dict[str, Any]) -> tuple[str, float, float]:
    """The program never waits for hpod, so the share is how much longer it takes than by itself."""
    file = bench.folder / "heavy.json"
    file.write_text(json.dumps(config | {"form": "overwritten"}))
    words = [sys.executable, str(TRAINING / "heavy.py"), str(file)]
    printed = subprocess.check_output([*words, "."], cwd=bench.folder, text=True)
    alone_s = float(printed.rpartition("loop_s=")[2])
    name = bench.submit(
        "heavy",
        trials=1,
        run=None,
        space=None,
        command=[*words, "{trial.checkpoint_dir}"],
        metrics={"loss": "loss={float}", "loop_s": "loop_s={float}"},
    )
    bench.wait(name)
    loop_s = bench.last_metrics(name)["loop_s"]
    return name, loop_s, loop_s - alone_s


def kept_step(bench: Bench, name: str) -> int:
    folder = Path(bench.folder, f"{name}-best")
    bench.hpod("best", name, "--checkpoint", folder)
    kept = int(torch.load(folder / "model.pt")["weight"][0, 0])
    if kept != Client(bench.store).experiment(name).trial(0).to_dict()["checkpoint_step"]:
        raise SystemExit(f"The checkpoint has the weights of step {kept}, and says otherwise.")
    return kept


if __name__ == "__main__":
    main(*sys.argv[1:])
