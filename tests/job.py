"""One experiment in a sandbox, in a pool of its own, so that tests can share a broker."""

import json
import textwrap

from tests.harness import wait_for

# What every test's training code can use. `note` and `gate` go through the sandbox's folder.
PRELUDE = """
import json, os, signal, subprocess, sys, time
from pathlib import Path
import hpod

OUTSIDE = Path(os.environ["TEST_FOLDER"])

def note(**entry):
    with open(OUTSIDE / "notes", "a") as file:
        file.write(json.dumps({"pid": os.getpid(), **entry}) + "\\n")

def gate(name="go"):
    while not (OUTSIDE / name).exists():
        time.sleep(0.02)
"""
DEFAULTS = {
    "run": "train.py:train",
    "minimize": "loss",
    "trials": 1,
    "searcher": "random",
    "scheduler": "none",
    "seed": 1,
}


class Job:
    def __init__(self, box, code, /, **keys):
        """A key set to None is left out."""
        self.box = box
        self.name = keys.setdefault("name", f"job-{box.id}")
        self.pool = keys.setdefault("pool", box.id)
        self.file = f"{self.name}.yaml"
        box.env["TEST_FOLDER"] = str(box.folder)
        keys = {**DEFAULTS, "space": {"x": "uniform(0, 1)"}, **keys}
        box.write("train.py", PRELUDE + textwrap.dedent(code))
        box.write(self.file, json.dumps({key: value for key, value in keys.items() if value is not None}))

    def run(self, *options, workers=1, **how):
        self.done = self.box.hpod("run", self.file, *options or ("--cpu", "--workers", workers), **how)
        return self.trials()

    def submit(self, *options):
        self.done = self.box.hpod("submit", self.file, *options)
        return self

    def worker(self, *options, workers=1, **how):
        return self.box.start(
            "worker", "--pool", self.pool, *options or ("--cpu", "--workers", workers), **how
        )

    def wait(self, code=0):
        self.done = self.box.hpod("wait", self.name, "--timeout", 150, code=code)
        return self.trials()

    def trials(self):
        return self.box.json("trials", self.name, "--sort", "number")

    def show(self, number=0):
        return self.box.json("show", self.name, number)

    def steps(self, number=0):
        return [each["step"] for each in self.show(number)["history"]]

    def status(self):
        return self.box.json("status", self.name)

    def await_reason(self, text):
        """Until `status` gives it as why the experiment waits. A worker that is starting has none yet."""
        wait_for(lambda: text in (self.status()["waiting"] or ""), f"the reason {text!r}")

    def notes(self, **wanted):
        path = self.box.folder / "notes"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [each for each in map(json.loads, lines) if wanted.items() <= each.items()]

    def await_notes(self, count=1, **wanted):
        wait_for(lambda: len(self.notes(**wanted)) >= count, f"{count} notes with {wanted}")
        return self.notes(**wanted)

    def open_gate(self, name="go"):
        (self.box.folder / name).touch()

    def await_record(self, condition, number=0):
        """Wait until the stored trial meets the condition."""
        with self.box.store() as store:
            experiment = store.experiments.by_name(self.name).id
            return wait_for(
                lambda: next(
                    (each for each in store.journal.trials(experiment, [number]) if condition(each)), None
                ),
                "the trial's record",
            )

    def await_checkpoint(self, step, number=0):
        return self.await_record(lambda trial: trial.latest and trial.latest.progress.step >= step, number)


def outcomes(trial):
    return [each["outcome"] for each in trial["attempts"]]
