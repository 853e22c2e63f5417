"""With `preempt: true`, trials of lower priority save and step aside."""

import random

import pytest

from hpod.devices.placement import place
from hpod.worker.workload import Workload
from tests.devices.machines import ask, layout
from tests.harness import wait_for
from tests.job import Job, outcomes
from tests.worker.test_devices import gpus

pytestmark = pytest.mark.slow

# Trials are slow until the gate `finish` is open.
CODE = """
import random

def pace():
    if not (OUTSIDE / "finish").exists():
        time.sleep(0.1)

def low(config, trial):
    state = {"sum": 0.0}
    trial.track(state=state)
    for step in trial.steps():
        state["sum"] += random.random()
        note(name=config["name"], number=trial.number, step=step)
        pace()
        trial.report(loss=-state["sum"])

def forgetful(config, trial):
    (trial.checkpoint_dir / "train.log").write_text("no weights")
    for step in trial.steps():
        note(name=config["name"], number=trial.number, step=step)
        pace()
        trial.report(loss=1 / step)

def stepless(config, trial):
    trial.track(generator=random.Random(1))
    for step in range(1, 2000):  # a resume would go through all of these again
        note(name=config["name"], number=trial.number, step=step)
        pace()
        trial.report(loss=1 / step)

def urgent(config, trial):
    note(name="urgent", number=trial.number)
    gate()
    return 0
"""
STEPS = 2000


def submit(box, name, function=None, **keys):
    keys = {"run": f"train.py:{function or name}", "config": {"name": name}, "retries": 0, **keys}
    return Job(box, CODE, name=f"{name}-{box.id}", **keys).submit()


def submit_low(box, name="low", function="low", **keys):
    return submit(box, name, function, max_steps=STEPS, seed=1, **keys)


def await_steps(job, count, name="low", number=0):
    """So many more than it has made."""
    job.await_notes(len(job.notes(name=name, number=number)) + count, name=name, number=number)


def finish(*jobs):
    jobs[0].open_gate()
    jobs[0].open_gate("finish")
    return [[outcomes(trial) for trial in job.wait()] for job in jobs]


def test_a_trial_steps_aside_for_free_and_ends_as_if_undisturbed(box):
    low = submit_low(box)
    low.worker()
    await_steps(low, 2)
    urgent = submit(box, "urgent", priority=1)
    urgent.await_reason("takes no trial")
    await_steps(low, 40)  # without `preempt`, priority only decides who is next
    assert not urgent.notes(name="urgent")

    box.hpod("update", urgent.name, "--set", "preempt=true")
    urgent.await_notes(name="urgent")
    low.await_reason(f"its trials stepped aside for {urgent.name}, which has a higher priority")
    wait_for(lambda: f"stepped aside for {urgent.name}" in low.trials()[0]["reason"], "the trial's reason")
    assert finish(urgent, low) == [[["completed"]], [["preempted", "completed"]]]

    assert [each["step"] for each in low.notes(name="low")] == list(range(1, STEPS + 1))
    (undisturbed,) = submit_low(box, "undisturbed").wait()
    assert outcomes(undisturbed) == ["completed"]
    assert low.trials()[0]["score"] == undisturbed["score"]


def test_only_as_many_step_aside_as_there_is_work_for_on_all_machines(box):
    low = submit_low(box, trials=4)
    for workers in (1, 1, 2):
        low.worker(workers=workers)
    for number in range(4):
        await_steps(low, 1, number=number)

    urgent = submit(box, "urgent", priority=1, preempt=True, trials=3, max_concurrent=2)
    urgent.await_notes(2, name="urgent")
    low.await_notes(len(low.notes()) + 80)
    wait_for(lambda: low.status()["trials"]["queued"] >= 2, "the driver to hear of both")
    tried = [outcomes(trial) for trial in low.trials()]
    assert sorted(tried) == [["preempted"]] * 2 + [["running"]] * 2
    for each in (low, urgent):
        box.hpod("cancel", each.name)


def test_the_lowest_that_can_save_steps_aside_and_one_that_cannot_is_left_to_finish(box):
    forgetful = submit_low(box, "forgetful", "forgetful", priority=-2)
    stepless = submit_low(box, "stepless", "stepless", priority=-2)
    low = submit_low(box, priority=-1)
    middle = submit_low(box, "middle")
    equal = submit_low(box, "equal", priority=1)
    low.worker(workers=5)
    for name in ("forgetful", "stepless", "low", "middle", "equal"):
        await_steps(low, 1, name)

    urgent = submit(box, "urgent", priority=1, preempt=True, trials=3, max_concurrent=1)
    urgent.await_notes(name="urgent")
    low.await_reason("stepped aside")
    assert outcomes(middle.trials()[0]) == ["running"]

    box.hpod("update", urgent.name, "--set", "max_concurrent=3")
    urgent.await_reason(f"trial 0 of {forgetful.name} and trial 0 of {stepless.name} could not resume")
    middle.await_reason("stepped aside")
    assert [outcomes(each.trials()[0]) for each in (forgetful, stepless, equal)] == [["running"]] * 3
    assert len(urgent.notes(name="urgent")) == 2
    for each in (forgetful, stepless, low, middle, equal, urgent):
        box.hpod("cancel", each.name)


PROGRAM = """
import json, os, random, sys, time
from pathlib import Path

file = Path(sys.argv[1], "model.ckpt")
outside = Path(os.environ["TEST_FOLDER"])
done, total = json.loads(file.read_text()) if "--resume" in sys.argv else (0, 0.0)
for step in range(done + 1, 1000):
    time.sleep(0.3)
    total += random.Random(step).random()
    file.write_text(json.dumps([step, total]))
    print(f"step {step} loss={-total}", flush=True)
    if "--resume" in sys.argv:
        break
"""


def test_a_program_steps_aside_only_if_it_has_resume_arguments(box):
    box.write("program.py", PROGRAM)
    keys = {"run": None, "command": "python program.py {trial.checkpoint_dir}"}
    keys["metrics"] = {"loss": "loss={float}", "step": "step {int}"}
    plain = submit(box, "plain", priority=-1, **keys)
    resuming = submit(box, "resuming", resume="--resume", **keys)
    plain.worker(workers=2)
    for each in (plain, resuming):
        each.await_record(lambda trial: trial.progress.step > 2)

    urgent = submit(box, "urgent", priority=1, preempt=True)
    urgent.await_notes(name="urgent")
    assert finish(urgent, resuming) == [[["completed"]], [["preempted", "completed"]]]
    assert outcomes(plain.trials()[0]) == ["running"]
    box.hpod("cancel", plain.name)
    steps = resuming.steps()
    assert sorted(set(steps)) == list(range(1, steps[-1] + 1))
    total = sum(random.Random(step).random() for step in set(steps))
    assert resuming.trials()[0]["score"] == pytest.approx(-total)


def test_several_step_aside_for_one_large_trial_and_none_for_one_that_would_still_not_fit(box):
    low = submit_low(box, trials=2)
    forgetful = submit_low(box, "forgetful", "forgetful", priority=1)
    low.worker("--devices", "0,1,2", env=gpus(box, {}, {}, {}))
    for name, number in (("low", 0), ("low", 1), ("forgetful", 0)):
        await_steps(low, 1, name, number)

    huge = submit(box, "huge", "urgent", priority=2, preempt=True, resources={"gpus": 3})
    huge.await_reason("is left to finish")
    assert [outcomes(each) for each in low.trials()] == [["running"]] * 2

    box.hpod("cancel", forgetful.name)
    huge.await_notes(name="urgent")
    assert finish(huge, low) == [[["completed"]], [["preempted", "completed"]] * 2]


def test_each_worker_that_an_experiment_frees_is_kept_for_its_next_trial():
    """Otherwise a trial that stepped aside would resume between two urgent ones, only to leave again."""
    workload = Workload()
    placement = place(layout(2), [], ask())
    for _ in range(2):
        workload.note_freed(placement, began=0)
    workload.note_start()
    assert workload.freed > 0
    workload.note_start()
    assert workload.freed < 0
