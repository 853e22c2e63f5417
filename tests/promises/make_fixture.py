"""Writes the fixture of a new format, once, before its release: python -m tests.promises.make_fixture"""

import json
import tarfile
import tempfile
from pathlib import Path

from hpod.results.layout import FORMAT
from hpod.store.schema import FORMAT_VERSION
from tests.harness import Sandbox, wait_for

TRAINING = """
import os, time

def train(config, trial):
    state = {"steps": []}
    trial.track(state=state)
    print("trial", trial.number)
    (trial.dir / "note.txt").write_text("kept")
    if trial.number == 1 and trial.attempt == 1:
        raise ValueError("only once")
    for step in trial.steps():
        while trial.number == 2 and "HOLD" in os.environ and not os.path.exists(os.environ["HOLD"]):
            time.sleep(0.05)
        state["steps"].append(step)
        trial.report(loss=config["x"] + 1 / step, seen=state["steps"], val={"é": float("nan")})
"""
EXPERIMENT = "{run: 'train.py:train', minimize: loss, max_steps: 3, seed: 1, space: {x: 'grid([1, 2, 3])'}}"


def main():
    folder = Path(__file__).with_name(f"format-{max(FORMAT_VERSION, FORMAT)}")
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        box = Sandbox(Path(scratch))
        box.write("train.py", TRAINING)
        box.write("kept.yaml", EXPERIMENT)
        try:
            box.hpod("submit", "kept.yaml", "--set", "max_concurrent=1")
            worker = box.start("worker", "--cpu", "--workers", 1, env={"HOLD": str(box.folder / "go")})
            wait_for(lambda: [each["state"] for each in box.json("trials", "kept")][2:] == ["running"])
            box.hpod("pause", "kept")
            box.json("status", "kept")
            (box.folder / "go").touch()
            wait_for(lambda: box.json("show", "kept", 2)["state"] == "paused")
            worker.stop()
            box.hpod("broker", "backup", folder / "backup")
            box.hpod("export", "kept", "export")
            (box.project / "export/report.html").unlink(missing_ok=True)  # mostly Plotly's code
            shown = [box.json("show", "kept", number) for number in range(3)]
            (folder / "trials.json").write_text(json.dumps(shown, indent=1) + "\n")
            with tarfile.open(folder / "export.tar.gz", "w:gz") as archive:
                archive.add(box.project / "export", "export")
        finally:
            box.close()


if __name__ == "__main__":
    main()
