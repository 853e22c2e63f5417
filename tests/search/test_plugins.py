"""Users' searchers and schedulers in a real driver."""

import json
import os
import shutil
import signal
import sys

import pytest

from tests.harness import ROOT, Background, wait_for

pytestmark = pytest.mark.slow

TRAIN = """
    def train(config, trial):
        for step in trial.steps():
            trial.report(loss=config["x"] / step)
"""
PLUGINS = """
    import hpod

    class Counting(hpod.Searcher):
        def __init__(self, start=0):
            self.start = start

        def suggest(self, number, trials):
            return {"x": self.start + number}

    class Impatient(hpod.Scheduler):
        def __init__(self, step=1):
            self.step = step

        def on_result(self, trial, result):
            return hpod.Decision("stop", "enough") if result.step == self.step else None
"""
KEYS = {"space": {"x": "uniform(0, 100)"}, "minimize": "loss", "trials": 2, "max_steps": 3, "seed": 1}


def project(box, plugins=PLUGINS, **keys):
    box.write("train.py", TRAIN)
    box.write("plugins.py", plugins)
    box.write("experiment.yaml", json.dumps({"name": box.id, "run": "train.py:train", **KEYS, **keys}))


def outcomes(box, name=None):
    trials = sorted(box.json("trials", name or box.id), key=lambda each: each["number"])
    return [(each["params"]["x"], each["step"], each["state"]) for each in trials]


def run(box, **options):
    return box.hpod("run", "experiment.yaml", "--cpu", "--workers", 1, **options)


def status_once(box, state):
    return wait_for(lambda: (found := box.json("status", box.id))["state"] == state and found, state)


def test_by_module_and_class(box):
    project(box, searcher={"name": "plugins:Counting", "start": 5}, scheduler="plugins.py:Impatient")
    run(box)
    assert outcomes(box) == [(5, 1, "stopped"), (6, 1, "stopped")]


def test_by_instance_and_by_registered_name(box):
    project(box)
    box.write(
        "main.py",
        f"""
        import hpod
        from plugins import Counting, Impatient
        from train import train

        keys = dict({KEYS}, cpu=True, workers=1)
        hpod.run(train, name="{box.id}-a", searcher=Counting(10), scheduler=Impatient(2), **keys)
        hpod.register_hpo("counting", lambda by: Counting(2 * by))
        hpod.register_scheduler("impatient", Impatient)
        searcher = dict(name="counting", by=10)
        hpod.run(train, name="{box.id}-b", searcher=searcher, scheduler="impatient", **keys)
        """,
    )
    box.python("main.py")
    assert outcomes(box, f"{box.id}-a") == [(10, 2, "stopped"), (11, 2, "stopped")]
    assert outcomes(box, f"{box.id}-b") == [(20, 1, "stopped"), (21, 1, "stopped")]


def test_by_entry_point(own):
    project(own, searcher="counting", scheduler="impatient")
    site = own.folder / "site"
    (info := site / "tuning_kit-1.0.dist-info").mkdir(parents=True)
    (own.project / "plugins.py").rename(site / "tuning_kit.py")
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: tuning-kit\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[hpod.searchers]\ncounting = tuning_kit:Counting\n"
        "[hpod.schedulers]\nimpatient = tuning_kit:Impatient\n"
    )
    run(own, env={"PYTHONPATH": str(site)})
    assert outcomes(own) == [(0, 1, "stopped"), (1, 1, "stopped")]


def test_state_survives_the_drivers_death_and_counts_each_event_once(box):
    gate = box.folder / "gate"
    plugins = f"""
        import os
        import hpod

        class Tally:
            ends = 0

            def on_end(self, trial):
                self.ends += 1

            def get_state(self):
                return self.ends

            def set_state(self, state):
                self.ends = state

        class Search(Tally, hpod.Searcher):
            def suggest(self, number, trials):
                return None if number == 2 and not os.path.exists({str(gate)!r}) else {{"x": self.ends}}

        class Schedule(Tally, hpod.Scheduler):
            def on_result(self, trial, result):
                return hpod.Decision("stop", "enough") if result.step > self.ends else None
    """
    project(box, plugins, searcher="plugins:Search", scheduler="plugins:Schedule", trials=4, max_steps=9)
    running = box.start("run", box.project / "experiment.yaml", "--cpu", "--workers", 1)

    def waiting_driver():
        found = box.hpod("status", box.id, "--json", code=None)
        status = json.loads(found.stdout) if found.returncode == 0 else {}
        return "nothing to suggest" in (status.get("waiting") or "") and status["driver"]

    os.kill(wait_for(waiting_driver, "the searcher to wait")["pid"], signal.SIGKILL)
    gate.touch()
    assert running.wait(180) == 0, running.output
    assert outcomes(box) == [(number, number + 1, "stopped") for number in range(4)]


@pytest.mark.parametrize(
    ("key", "name", "line"),
    [
        ("searcher", "Counting", 'return {"x": self.start + number}'),
        (
            "scheduler",
            "Impatient",
            'return hpod.Decision("stop", "enough") if result.step == self.step else None',
        ),
    ],
)
def test_one_that_raises_pauses_the_experiment_until_it_is_mended(box, key, name, line):
    project(box, PLUGINS.replace(line, "return 1 / 0"), **{key: f"plugins:{name}"})
    box.hpod("submit", "experiment.yaml")
    box.start("worker", "--cpu", "--workers", 1, "--experiment", box.id)
    status_once(box, "paused")
    shown = " ".join(box.hpod("status", box.id).stdout.split())
    assert f"the {key} plugins:{name} raised ZeroDivisionError" in shown
    assert "Traceback" in shown and "return 1 / 0" in shown
    box.write("plugins.py", PLUGINS)
    box.hpod("update", box.id, "experiment.yaml", "--yes")
    assert status_once(box, "completed")["trials"]["failed"] == 0
    assert len(outcomes(box)) == 2


def test_a_slow_one_is_named(box):
    gate = box.folder / "gate"
    plugins = f"""
        import os, time
        import hpod

        class Slow(hpod.Searcher):
            def suggest(self, number, trials):
                while not os.path.exists({str(gate)!r}):
                    time.sleep(0.05)
                return {{"x": number}}
    """
    project(box, plugins, searcher="plugins:Slow")
    box.hpod("submit", "experiment.yaml")
    box.start("worker", "--cpu", "--workers", 1, "--experiment", box.id)
    wait_for(lambda: "plugins:Slow has been busy" in str(box.json("status", box.id)), "the searcher's name")
    gate.touch()
    assert "The searcher plugins:Slow is slow" in str(status_once(box, "completed"))


def test_the_http_example(box):
    shutil.copytree(ROOT / "examples" / "http_searcher", box.project, dirs_exist_ok=True)
    command = [sys.executable, box.project / "service.py", "--port", "0"]
    service = Background(command, box.folder / "service.log", env=box.env)
    try:
        url = wait_for(lambda: service.output.endswith("\n") and service.output.strip(), "the service")
        sets = ("--set", f"searcher.url={url}", "--set", "isolation=reuse")
        box.hpod("run", "experiment.yaml", "--name", box.id, "--cpu", "--workers", 1, *sets)
    finally:
        service.stop()
    assert service.output.count("POST /observe") == len(box.json("trials", box.id)) == 20
    assert box.json("best", box.id)["score"] < 0.3
