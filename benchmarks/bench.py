"""A broker of its own for a benchmark, used through the ordinary commands."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import psutil

from hpod.client.client import Client
from hpod.model.trial import Attempt
from hpod.store.home import Home
from hpod.store.store import Store

TRAINING = Path(__file__).parent / "training"


class Bench:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="hpod-bench-"))
        self.home = Home(self.folder / "home")
        dropped = ("HPOD_BROKER", "PYTHONDONTWRITEBYTECODE")
        self.env = {name: value for name, value in os.environ.items() if name not in dropped}
        self.env["HPOD_HOME"] = str(self.home.path)
        self.store = Store.at(self.home.address, patience_s=60, timeout_s=60)
        self._started: list[subprocess.Popen] = []
        self._experiments = 0

    def __enter__(self) -> Bench:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_workers()
        self.store.close()
        self.hpod("broker", "stop")
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(
        self, *arguments: object, program: Sequence[Any] = ("-m", "hpod"), **options: Any
    ) -> subprocess.Popen:
        options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
        command = [sys.executable, *program, *map(str, arguments)]
        self._started.append(subprocess.Popen(command, env=self.env, cwd=self.folder, **options))
        return self._started[-1]

    def hpod(self, *arguments: object) -> str:
        output, errors = (done := self.start(*arguments, stdout=-1, stderr=-1, text=True)).communicate()
        if done.returncode:
            raise SystemExit(f"hpod {' '.join(map(str, arguments))} failed:\n{errors}")
        return output

    def stop_workers(self) -> None:
        for each in self._started:
            each.terminate()
        for each in self._started:
            each.wait()
        self._started.clear()

    def write(self, training: str, function: str = "train", **keys: Any) -> tuple[str, Path]:
        """An experiment of random search on a file in benchmarks/training. Returns its name and file."""
        self._experiments += 1
        name = f"{training}{self._experiments}"
        (folder := self.folder / name).mkdir()
        shutil.copy(TRAINING / f"{training}.py", folder)
        defaults = {
            "minimize": "loss",
            "searcher": "random",
            "scheduler": "none",
            "space": {"x": "uniform(0, 1)"},
        }
        (folder / "experiment.yaml").write_text(
            json.dumps({"run": f"{training}.py:{function}", **defaults, **keys})
        )
        return name, folder / "experiment.yaml"

    def submit(self, training: str, function: str = "train", **keys: Any) -> str:
        name, file = self.write(training, function, **keys)
        self.hpod("submit", file)
        return name

    def wait(self, name: str) -> None:
        until(lambda: self.store.experiments.by_name(name).state.ended, 0.25)
        Client(self.store).experiment(name).status(queues=False).raise_if_failed()

    def attempts(self, name: str) -> list[Attempt]:
        """By their start."""
        trials = self.store.journal.trials(self.store.experiments.by_name(name).id)
        return sorted((each for trial in trials for each in trial.attempts), key=lambda each: each.started)

    def last_metrics(self, name: str) -> dict[str, Any]:
        return Client(self.store).experiment(name).trial(0).last

    def processes(self) -> list[psutil.Process]:
        """The broker's service and the running commands, with their descendants."""
        roots = [json.loads(self.hpod("broker", "status", "--json"))["pid"]]
        roots += [each.pid for each in self._started if each.poll() is None]
        return [
            each for root in map(psutil.Process, roots) for each in (root, *root.children(recursive=True))
        ]


def span_s(attempts: list[Attempt]) -> float:
    """From the first start to the last end."""
    return max(each.ended for each in attempts) - attempts[0].started


def until(condition: Callable[[], Any], pause_s: float = 0.02) -> Any:
    while not (value := condition()):
        time.sleep(pause_s)
    return value
