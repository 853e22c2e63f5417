"""Workers, brokers and searches of different releases meet."""

import dataclasses
import datetime
import pathlib
import secrets
import subprocess

import pytest

from hpod.model import codec
from hpod.model.experiment import Checkout, Code, Revision
from hpod.model.messages import Blob
from hpod.runtime.checkpoint import portable
from hpod.spec.settings import Settings
from hpod.store.revisions import TooNewError
from tests.harness import wait_for
from tests.job import Job, outcomes
from tests.promises import released

pytestmark = pytest.mark.slow

COUNTING = """
def train(config, trial):
    state = {"steps": []}
    trial.track(state=state)
    note(hpod=hpod.__file__, trial=trial.number)
    for step in trial.steps():
        state["steps"].append(step)
        trial.report(loss=1 / step, seen=state["steps"], checkpoint=True)
        if step == 2:
            gate()
"""
CODE = Code(Blob("code", 0, ""), "digest", "/project")


@pytest.fixture(scope="session")
def old(tmp_path_factory):
    return released.unpack(tmp_path_factory.mktemp("released"))


def ran_on_old(job, old):
    return [each["hpod"].startswith(old["PYTHONPATH"]) for each in job.notes()]


def stored(store, keys=(), code=CODE, extra=()):
    """A new experiment's id, and its revision."""
    settings = Settings.from_dict({"minimize": "loss", "run": "a.py:f", **dict(keys)}).to_dict()
    revision = Revision(0, settings | dict(extra), 1, code)
    experiment = secrets.token_hex(8)
    store.experiments.add_revision(experiment, revision)
    return experiment, revision


def test_an_old_worker_runs_what_uses_nothing_new_and_takes_over_from_a_new_one(box, old):
    job = Job(box, COUNTING, trials=2, max_steps=3, max_concurrent=1)
    subprocess.run(["git", "init", "-q"], cwd=box.project, check=True)
    new_worker = job.submit().worker()
    job.await_checkpoint(2)
    new_worker.process.kill()
    old_worker = job.worker(env=old)
    job.await_notes(2)
    wait_for(lambda: "runs the first release" in " ".join(job.status()["warnings"]), "the advice to upgrade")
    job.open_gate()
    trials = job.wait()
    assert ran_on_old(job, old) == [False, True, True]
    assert [each["last"]["seen"] for each in trials] == [[1, 2, 3]] * 2
    assert trials[0]["attempts"][1]["from_step"] == 2
    assert old_worker.stop() == 0


def test_an_old_worker_leaves_when_an_update_needs_more_and_status_names_it(box, old):
    job = Job(box, COUNTING, trials=2, max_steps=3, max_concurrent=1).submit()
    old_worker = job.worker(env=old)
    job.await_checkpoint(2)
    box.hpod("update", job.name, "--set", "checkpoint.outputs=5MiB", "--set", "grace=1m")
    job.open_gate()
    job.await_reason("lacks the setting checkpoint.outputs, the setting grace. Upgrade hpod")
    assert job.name in box.hpod("status", env=old).stdout
    job.worker()
    assert [each["state"] for each in job.wait()] == ["completed"] * 2
    assert ran_on_old(job, old) == [True, False]
    assert old_worker.stop() == 0


def test_an_old_worker_takes_no_trial_whose_length_is_a_parameter(box, old):
    job = Job(box, COUNTING, space={"epochs": [1]}, max_steps="epochs").submit()
    old_worker = job.worker(env=old)
    job.await_reason("NAME in max_steps. Upgrade hpod")
    assert job.name in box.hpod("status", env=old).stdout
    assert not job.notes()
    assert old_worker.stop() == 0


def test_an_old_worker_takes_no_function_that_needs_new_modules(box, old):
    script = f"""
        import hpod
        client = hpod.connect()
        client.submit(lambda config: 1.0, minimize="loss", trials=1, name="f{box.id}", pool="{box.id}")
    """
    box.python(box.write("search.py", script))
    worker = box.start("worker", "--pool", box.id, "--cpu", "--workers", 1, env=old)
    wait_for(lambda: "pickled function needs. Upgrade" in (box.json("status", f"f{box.id}")["waiting"] or ""))
    assert all(not each["attempts"] for each in box.json("trials", f"f{box.id}"))
    assert worker.stop() == 0


@pytest.mark.parametrize(
    ("line", "field"),
    [
        ("trial.report(early=1)", "progress.early"),
        (
            "p = trial.checkpoint_dir / str(step); p.touch(); p.with_suffix('.ln').symlink_to(p.name)",
            "checkpoint.has_links",
        ),
    ],
    ids=["a metric before the objective", "a link in the checkpoint"],
)
def test_an_old_worker_passes_over_a_trial_whose_work_has_a_new_field(box, old, line, field):
    code = COUNTING.replace("        trial.report(loss", f"        {line}\n        trial.report(loss")
    job = Job(box, code, trials=2, max_steps=3).submit()
    new_worker = job.worker()
    job.await_checkpoint(2)
    new_worker.process.kill()
    job.open_gate()
    job.worker(env=old)
    job.await_reason(f"passes over some trials: its hpod lacks the field work.{field}")
    assert job.status()["queues"]["work"]["pending"] == 1
    job.worker()
    assert [each["state"] for each in job.wait()] == ["completed"] * 2
    assert [each["trial"] for each in job.notes()] == [0, 1, 0]
    assert ran_on_old(job, old) == [False, True, False]


def test_a_search_that_the_first_releases_auto_began_goes_on_stopping_trials(own, old):
    code = """
        def train(config, trial):
            while "HOLD" in os.environ and trial.number == 12:
                time.sleep(0.05)
            for step in trial.steps():
                trial.report(loss=config["x"] + 0.01 / step)
    """
    own.hpod("broker", "start", env=old, timeout=900)
    job = Job(own, code, trials=30, max_steps=16, searcher=None, scheduler=None, max_concurrent=1, seed=0)
    own.hpod("submit", job.file, env=old)
    worker = job.worker(env=old | {"HOLD": "1"})
    wait_for(lambda: len(own.json("trials", job.name, env=old)) > 12)
    before = own.json("trials", job.name, "--sort", "number", env=old)[:12]
    worker.process.kill()
    own.hpod("broker", "stop", env=old)

    own.hpod("broker", "start")
    job.worker()
    trials = job.wait()
    assert [each["reason"] for each in trials[:12]] == [each["reason"] for each in before]
    assert (
        {each["state"] for each in before}
        == {each["state"] for each in trials[12:]}
        == {"completed", "stopped"}
    )
    assert job.status()["trust"].startswith("trusted at step 2")


def test_a_search_that_the_first_release_began_is_finished_by_this_one(own, old):
    script = """
        import os, pathlib, time
        import hpod

        def train(config, trial):
            state = {"steps": []}
            trial.track(state=state)
            for step in trial.steps():
                state["steps"].append(step)
                trial.report(loss=config["x"] + 1 / step, seen=state["steps"], checkpoint=True)
                while "HOLD" in os.environ and (trial.number, step) == (2, 2):
                    time.sleep(0.05)

        if __name__ == "__main__":
            keys = dict(minimize="loss", max_steps=3, scheduler="none", max_concurrent=1, name="half")
            space = {"x": "grid([4, 3, 1, 2])"}
            if "BEGIN" in os.environ:
                hpod.connect().submit(train, space=space, **keys)
            else:
                print(len(hpod.run(train, space=space, cpu=True, workers=1, **keys).trials))
    """
    own.write("search.py", script)
    own.hpod("broker", "start", env=old, timeout=900)
    own.python("search.py", env=old | {"BEGIN": "1"})
    worker = own.start("worker", "--cpu", "--workers", 1, env=old | {"HOLD": "1"})
    with own.store() as store:
        experiment = store.experiments.by_name("half").id

        def is_half_run():
            return any(
                each.latest and each.latest.progress.step == 2
                for each in store.journal.trials(experiment, [2])
            )

        wait_for(is_half_run)
    before = own.json("trials", "half", "--sort", "number", env=old)
    worker.process.kill()
    own.hpod("broker", "stop", env=old)

    own.hpod("broker", "start")
    assert own.python("search.py").stdout.split()[-1] == "4"
    assert [each["name"] for each in own.json("status")] == ["half"]
    trials = own.json("trials", "half", "--sort", "number")
    assert [each["score"] for each in trials[:2]] == [each["score"] for each in before[:2]]
    assert sorted(each["params"]["x"] for each in trials) == [1, 2, 3, 4]
    assert [each["last"]["seen"] for each in trials] == [[1, 2, 3]] * 4
    assert [each["from_step"] for each in trials[2]["attempts"]] == [0, 2]
    own.hpod("best", "half", "--checkpoint", "best")
    assert portable.read(own.project / "best/state.msgpack") == {"steps": [1, 2, 3]}


@pytest.mark.parametrize(
    ("keys", "fields", "needs"),
    [
        (
            {"grace": 300, "confirm": True},
            {"checkout": Checkout(".", None, None), "import_paths": (".",)},
            [],
        ),
        ({"booleans": "1/0", "resume": "--resume"}, {}, ["setting booleans", "setting resume"]),
        (
            {"config": {"a": [pathlib.Path("x")], "b": datetime.timedelta(1)}},
            {},
            ["value Path", "value timedelta"],
        ),
        ({"space": {"x": "choices([tuple([1, 2]), 3])"}}, {}, ["value tuple"]),
        ({"command": "a ${DATA} {x!s}"}, {}, ["notation ${NAME} in command", "notation {name!s} in command"]),
        ({"metrics": {"step": "{_} {int}"}}, {}, ["notation step in metrics", "notation {_} in metrics"]),
        ({}, {"import_paths": ("src",)}, ["revision.code.import_paths"]),
    ],
)
def test_needs_follow_from_what_is_used_and_the_revision_reads_back_whole(box, keys, fields, needs):
    with box.store() as store:
        experiment, revision = stored(store, keys, dataclasses.replace(CODE, **fields))
        assert sorted(store.revisions.needs(experiment, 0)) == needs
        assert store.experiments.revision(experiment, 0) == store.revisions.to_run(experiment, 0) == revision


@pytest.mark.parametrize(
    ("extra", "fields", "named"),
    [
        ({"preemptible": False}, {}, "the setting preemptible"),
        ({"resources": {"tpus": 1}}, {}, "the setting resources.tpus"),
        ({"checkpoint": {"compress": True}}, {}, "compress"),
        ({"space": {"x": "choices([Decimal('1')])"}}, {}, "cannot read"),
        ({}, {"modules": ("hpod.runtime.later",)}, "the module hpod.runtime.later"),
    ],
)
def test_a_revision_of_a_later_release_is_refused_by_name(box, extra, fields, named):
    with box.store() as store:
        experiment, _ = stored(store, code=dataclasses.replace(CODE, **fields), extra=extra)
        with pytest.raises(TooNewError, match=named):
            store.revisions.to_run(experiment, 0)


def rewrite_work(store, experiment, number, change):
    query = {"experiment": experiment, "order": number}
    found = wait_for(lambda: store.connection.read(lambda db: db.work.find_one(query)), "work")
    store.connection.write(lambda db: db.work.update_one(query, {"$set": {"body": change(found["body"])}}))


def test_garbled_work_is_issued_anew_and_work_of_a_later_release_waits_with_a_reason(box):
    job = Job(box, "def train(config):\n    return 1.0", trials=2).submit()
    with box.store() as store:
        experiment = store.experiments.by_name(job.name).id
        rewrite_work(store, experiment, 0, lambda body: body[:-3])
        rewrite_work(store, experiment, 1, lambda body: codec.pack(codec.unpack(body) | {"deadline": 5}))
    job.worker()
    job.await_record(lambda trial: trial.state.ended)
    job.await_reason("lacks the field work.deadline. Upgrade hpod")
    first, second = job.trials()
    assert outcomes(first) == ["lost", "completed"]
    assert "could not be read" in first["attempts"][0]["reason"]
    assert second["attempts"] == []
    box.hpod("cancel", job.name)


def test_a_worker_says_why_it_takes_no_trial_of_a_later_release(box):
    job = Job(box, "def train(config):\n    return 1.0").submit()
    with box.store() as store:
        experiment = store.experiments.by_name(job.name).id
        revision = store.experiments.revision(experiment, 0)
        later = codec.pack(dataclasses.replace(revision, settings=revision.settings | {"preemptible": True}))
        query = {"_id": {"$regex": f"^{experiment}"}}
        store.connection.write(lambda db: db.revisions.update_one(query, {"$set": {"body": later}}))
    job.worker()
    job.await_reason("lacks the setting preemptible. Upgrade hpod")
    box.hpod("cancel", job.name)
