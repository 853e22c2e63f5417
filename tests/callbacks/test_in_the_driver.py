"""Callbacks under a real driver, with real trials."""

import itertools
import json

import pytest

from tests.harness import wait_for

pytestmark = pytest.mark.slow

RECORDER = """
import json, os, pathlib, signal
import hpod

class Recorder(hpod.Callback):
    '''Notes each hook in its state, in the trial's folder, and in a log that no crash rolls back.'''

    def __init__(self, to, die_at=None):
        self.to, self.die_at, self.heard = pathlib.Path(to), die_at, []

    def note(self, word, trial=None):
        with self.to.with_suffix(".log").open("a") as log:
            print(word, file=log)
        if trial:
            self.heard.append([trial.number, word])
            with (trial.dir / f"{self.to.stem}.txt").open("a") as file:
                print(word, file=file)

    def setup(self, stop=None, num_samples=None, total_num_samples=None, **info):
        self.note(f"setup {total_num_samples}")

    def on_step_begin(self, iteration, trials, **info): self.note("(")
    def on_step_end(self, iteration, trials, **info): self.note(")")
    def on_trial_start(self, iteration, trials, trial, **info): self.note("start", trial)
    def on_trial_restore(self, iteration, trials, trial, **info): self.note("restore", trial)
    def on_trial_save(self, iteration, trials, trial, **info): self.note("save", trial)
    def on_trial_recover(self, iteration, trials, trial, **info): self.note("recover", trial)
    def on_trial_complete(self, iteration, trials, trial, **info): self.note("complete", trial)
    def on_trial_error(self, iteration, trials, trial, **info): self.note(f"error {trial.reason}", trial)

    def on_checkpoint(self, iteration, trials, trial, checkpoint, **info):
        self.note(f"checkpoint {checkpoint.step}", trial)

    def on_trial_result(self, iteration, trials, trial, result, **info):
        assert result["val/loss"] == result["val"]["loss"] and trials[trial.number] is trial
        self.note(f"result {result['training_iteration']}", trial)
        died = self.to.with_suffix(".died")
        if result["training_iteration"] == self.die_at and not died.exists():
            died.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    def on_experiment_end(self, trials, **info):
        self.note(f"end {info['state']}")
        last = [each.last_result for each in trials]
        self.to.write_text(json.dumps({"heard": self.heard, "last": last}))

    def get_state(self): return self.heard
    def set_state(self, state): self.heard = state
"""
COUNTING = """
def train(config, trial):
    for step in trial.steps():
        trial.report({"val": {"loss": 1 / step}})
"""


def prepare(box, train, callbacks, **keys):
    box.write("recorder.py", RECORDER)
    box.write("train.py", train)
    experiment = {
        "name": box.id,
        "run": "train.py:train",
        "minimize": "val/loss",
        "scheduler": "none",
        "checkpoint": {"keep": 0},
        "trials": 1,
        "space": {"x": "uniform(0, 1)"},
        "callbacks": callbacks,
    }
    box.write("experiment.yaml", json.dumps(experiment | keys))


def recorder(box, name="heard", **options):
    return {"name": "recorder.py:Recorder", "to": str(box.folder / f"{name}.json"), **options}


def record(box, name="heard"):
    return json.loads((box.folder / f"{name}.json").read_text())


def heard(box, number=0, name="heard"):
    return [word for trial, word in record(box, name)["heard"] if trial == number]


def log(box, name="heard"):
    path = box.folder / f"{name}.log"
    return path.read_text().splitlines() if path.exists() else []


def run(box):
    return box.hpod("run", "experiment.yaml", "--cpu", "--workers", "1")


def test_the_order_through_a_failure_and_a_retry(box):
    train = """
    def train(config, trial):
        trial.track(state={})
        for step in trial.steps():
            if config["x"] == "always" or (step, trial.attempt) == (3, 1):
                raise ValueError("no luck")
            trial.report({"val": {"loss": 1 / step}}, checkpoint=step == 1)
    """
    prepare(box, train, [recorder(box)], max_steps=3, trials=2, space={"x": "grid([once, always])"})
    run(box)
    first, second = (
        ["start", "result 1", "checkpoint 1", "save", "result 2"],
        ["start", "restore", "result 3"],
    )
    # A checkpoint is announced after its upload, which later reports may overtake.
    assert sorted(heard(box)[:5]) == sorted(first) and heard(box)[:2] == first[:2]
    assert heard(box)[5:] == ["recover", *second, "complete"]
    assert heard(box, 1) == ["start", "recover", "start", "error ValueError: no luck"]
    opening, *rounds, closing = log(box)
    assert (opening, closing) == ("setup 2", "end completed")
    shape = "".join(each if each in "()" else "." for each in rounds)
    assert {each.strip(".") for each in shape[1:-1].split(")(")} == {""} and shape[0] + shape[-1] == "()"
    result = record(box)["last"][0]
    assert (result["done"], result["config"], result["experiment_tag"]) == (True, {"x": "once"}, "0_x=once")
    assert result["pid"] and result["hostname"] and result["time_total_s"] >= result["time_this_iter_s"]


def test_the_order_through_a_pause(box):
    train = """
    import time

    def train(config, trial):
        trial.track(state={})
        for step in trial.steps():
            time.sleep(0.05)
            trial.report({"val": {"loss": 1 / step}})
            if trial.attempt == 2:
                return
    """
    prepare(box, train, [recorder(box)])
    box.hpod("submit", "experiment.yaml")
    box.start("worker", "--cpu", "--workers", "1", "--experiment", box.id)
    wait_for(lambda: "result 2" in log(box))
    box.hpod("pause", box.id)
    wait_for(lambda: box.json("trials", box.id)[0]["state"] == "paused")
    box.hpod("resume", box.id)
    box.hpod("wait", box.id)
    words = heard(box)
    kinds = [kind for kind, _ in itertools.groupby(each.split()[0] for each in words)]
    assert kinds == ["start", "result", "checkpoint", "save", "start", "restore", "result", "complete"]
    steps = [int(each.split()[1]) for each in words if each.startswith("result")]
    assert steps == list(range(1, len(steps) + 1))


def test_a_drivers_death_repeats_hooks_but_state_and_files_count_each_once(box):
    train = """
    import pathlib, time

    def train(config, trial):
        for step in trial.steps():
            while step == 3 and not pathlib.Path(config["gate"]).exists():
                time.sleep(0.02)
            trial.report({"val": {"loss": 1 / step}})
    """
    gate = box.folder / "gate"
    prepare(box, train, [recorder(box, die_at=3)], max_steps=4, config={"gate": str(gate)})
    running = box.start("run", "experiment.yaml", "--cpu", "--workers", "1", cwd=box.project)
    wait_for(lambda: "result 2" in log(box))
    with box.store() as store:
        experiment = store.experiments.by_name(box.id).id
        wait_for(lambda: "callback files 0" in store.journal.memories(experiment), "a saved state")
        assert list(box.home.glob("run/scratch-*/*/*/heard.txt"))
        gate.touch()
        assert running.wait() == 0, running.output
        wait_for(lambda: len(store.blobs.ids(experiment)) == 1, "replaced archives to be deleted")
    wait_for(
        lambda: not list(box.home.glob("run/scratch-*/*/*/heard.txt")), "the killed driver's files to go"
    )
    expected = ["start", "result 1", "result 2", "result 3", "result 4", "complete"]
    assert heard(box) == expected
    assert (log(box).count("result 3"), log(box).count("setup 1")) == (2, 2)
    box.hpod("export", box.id, box.folder / "exported")
    (kept,) = (box.folder / "exported").rglob("heard.txt")
    assert kept.read_text().splitlines() == expected


def test_reordering_keeps_states_apart_and_one_that_raises_harms_nothing(box):
    box.write(
        "others.py",
        """
        import hpod, recorder

        class Rude(hpod.Callback):
            def on_trial_result(self, **info): raise KeyError("accuracy")
            def on_trial_completed(self, **info): pass
            def get_state(self): return {1, 2}

        class Loud(recorder.Recorder):
            def note(self, word, trial=None): super().note(word.upper(), trial)
        """,
    )
    callbacks = ["others.py:Rude", recorder(box), recorder(box, "loud") | {"name": "others.py:Loud"}]
    prepare(box, COUNTING, callbacks, max_steps=1)
    run(box)
    prepare(box, COUNTING, callbacks[::-1], max_steps=1, trials=2)
    box.hpod("update", box.id, "experiment.yaml", "--yes")
    run(box)
    for number in (0, 1):
        assert heard(box, number) == ["start", "result 1", "complete"]
        assert heard(box, number, "loud") == ["START", "RESULT 1", "COMPLETE"]
    status = box.json("status", box.id)
    assert status["trials"]["completed"] == 2
    warnings = "\n".join(status["warnings"])
    assert "Rude failed in on_trial_result (others.py:4): KeyError: 'accuracy'" in warnings
    assert "Rude.on_trial_completed is not a hook" in warnings
    assert "Rude failed in get_state: a set cannot be stored" in warnings


def test_one_that_cannot_be_built_pauses_the_experiment_and_an_unknown_one_is_refused(box):
    prepare(box, COUNTING, ["webhok"], max_steps=1)
    refusal = box.hpod("submit", "experiment.yaml", code=2).stderr
    assert "experiment.yaml:1" in refusal and "Did you mean webhook" in refusal
    prepare(box, COUNTING, ["recorder.py:Recorder"], max_steps=1)
    box.hpod("submit", "experiment.yaml")
    wait_for(lambda: box.json("status", box.id)["state"] == "paused")
    assert "missing a required argument: 'to'" in box.json("status", box.id)["reason"]
    prepare(box, COUNTING, [recorder(box)], max_steps=1)
    box.hpod("update", box.id, "experiment.yaml", "--yes")
    run(box)
    assert heard(box) == ["start", "result 1", "complete"]


def test_instances_and_registered_names_travel_from_a_script(box):
    script = """
    import sys, hpod

    class Writer(hpod.Callback):
        def __init__(self, word): self.word = word
        def on_trial_complete(self, trial, **info): (trial.dir / self.word).write_text(str(trial.score))

    def train(config, trial):
        (trial.dir / "own").write_text("2.5")
        return 2.5

    hpod.register_callback("writer", Writer)
    callbacks = [Writer("instance"), {"name": "Writer", "word": "named"}]
    callbacks.append(hpod.CallbackList([Writer("listed")]))
    hpod.run(train, name=sys.argv[1], minimize="loss", trials=1, callbacks=callbacks, workers=1, cpu=True)
    """
    box.python(box.write("script.py", script), box.id)
    box.hpod("export", box.id, box.folder / "exported")
    (trial,) = (box.folder / "exported").glob("trial_*")
    names = ["callbacks/instance", "callbacks/listed", "callbacks/named", "files/own"]
    assert [(trial / name).read_text() for name in names] == ["2.5"] * 4
