"""With no time to save every best state, the weights are the scoring step's or are said not to be."""

import os
import signal

import pytest

from hpod.runtime.checkpoint import portable
from hpod.runtime.checkpoint.allowance import Allowance, Cost
from tests.job import Job
from tests.runtime.programs import best

pytestmark = pytest.mark.slow

# What the allowance grants is fixed, so that the machine's speed decides nothing.
GRANTS = {
    "all": "True",
    "memory": "part == 1",
    "links": "self._share < 0.01",
    "nothing": "False",
}
PRELUDE = """
import numpy
from hpod.runtime.checkpoint.allowance import Allowance
Allowance.covers = lambda self, *costs, part=1: {grant}
"""
TRACKED = """
def train(config, trial):
    state = dict(weights=numpy.zeros(1000), seen=[])
    trial.track(state=state)
    note(attempt=trial.attempt, step=trial.step, weight=state["weights"][777])
    losses = {losses}
    for step in range(trial.step + 1, len(losses) + 1):
        state["weights"][777] = step
        state["seen"][:] = [step]
        {report}
        state["weights"][777] = -1
        state["seen"].append("spoilt")
        {after}
"""
FOLDER = """
def save(path, step):
    {save}

def train(config, trial):
    path = trial.checkpoint_dir / "model.pt"
    for step, loss in enumerate({losses}, 1):
        time.sleep(0.1)
        save(path, step)
        trial.report(loss=loss)
        {after}
"""
LARGE = "bytes([step]) * (9 << 20)"
SAVES = {
    "overwritten": f"path.write_bytes({LARGE})",
    "renamed": f"Path('new').write_bytes({LARGE}); os.replace('new', path)",
}
VALLEY = [5, 4, 1, 3, 2, 6]
SLOPE = [4, 3, 2, 1]


def tracking(box, grant, losses, report="trial.report(loss=losses[step - 1])", after="pass", **keys):
    code = PRELUDE.format(grant=GRANTS[grant]) + TRACKED.format(losses=losses, report=report, after=after)
    return Job(box, code, **keys)


def saving(box, grant, how, losses, after="pass", **keys):
    code = PRELUDE.format(grant=GRANTS[grant]) + FOLDER.format(losses=losses, save=SAVES[how], after=after)
    return Job(box, code, **keys)


def winner(job):
    """What `hpod best` says, and the step that the tracked state was at."""
    said, folder = best(job)
    state = portable.read(folder / "state.msgpack")
    weight = state["weights"][777]
    assert state["seen"] == [weight] or weight == -1
    return said, weight


@pytest.mark.parametrize("grant", ["all", "memory"])
@pytest.mark.parametrize(("losses", "step"), [(VALLEY, 3), (SLOPE, 4)])
def test_a_state_that_changes_right_after_its_report_is_kept_as_it_was(box, grant, losses, step):
    job = tracking(box, grant, losses)
    (trial,) = job.run()
    assert (trial["checkpoint_step"], trial["caveats"], job.done.stderr) == (step, [], "")
    assert winner(job)[1] == step


def test_the_last_step_is_saved_at_its_report_whatever_that_costs(box):
    job = tracking(box, "nothing", SLOPE, max_steps=4)
    (trial,) = job.run()
    assert (winner(job)[1], trial["caveats"], job.done.stderr) == (4, [], "")


def test_the_first_best_is_kept_whatever_that_costs(box):
    job = tracking(box, "nothing", [1, 2, 3])
    (trial,) = job.run()
    assert (winner(job)[1], trial["caveats"], job.done.stderr) == (1, [], "")


def test_a_last_step_that_was_not_known_to_be_is_saved_late_and_said_to_be(box):
    job = tracking(box, "nothing", SLOPE)
    job.run()
    said, weight = winner(job)
    assert weight == -1 and "saved when its code had ended" in said


@pytest.mark.parametrize(("losses", "step"), [(VALLEY, 4), ([5, 1, 4, 2], 4), ([5, 1, 2, 4], 3)])
def test_a_step_that_stands_in_for_a_missed_best_is_named(box, losses, step):
    job = tracking(box, "nothing", losses, max_steps=len(losses))
    job.run()
    said, weight = winner(job)
    assert weight == step and f"saved at step {step}" in said
    assert job.done.stderr.count("checkpoint.every: 0") == 1


def test_the_advice_for_a_missed_best_works(box):
    job = tracking(box, "nothing", VALLEY, checkpoint={"every": 0})
    (trial,) = job.run()
    assert (winner(job)[1], trial["caveats"], job.done.stderr) == (3, [], "")


def test_another_report_of_the_scoring_step_does_not_pass_for_it(box):
    report = "trial.report(loss=losses[step - 1], step=(step + 1) // 2, checkpoint=step == 1)"
    job = tracking(box, "nothing", [2, 1, 3], report)
    job.run()
    said, weight = winner(job)
    assert weight == 1 and "another report of step 1" in said


def test_a_copy_in_memory_outlasts_an_error(box):
    job = tracking(box, "memory", VALLEY, after="assert (step, trial.attempt) != (5, 1)", retries=1)
    job.run()
    assert job.notes(attempt=2, step=3, weight=3)
    assert winner(job)[1] == 3


@pytest.mark.parametrize(("saved_at", "killed_at"), [(2, 4), (4, 5)])
def test_a_kill_loses_no_best_state_that_the_trial_does_not_train_again(box, saved_at, killed_at):
    report = f"trial.report(loss=losses[step - 1], checkpoint=step == {saved_at})"
    after = f"if (step, trial.attempt) == ({killed_at}, 1): note(waits=True); gate()"
    job = tracking(box, "memory", VALLEY, report, after).submit()
    job.worker()
    (waiting,) = job.await_notes(waits=True)
    job.await_checkpoint(saved_at)
    os.kill(waiting["pid"], signal.SIGKILL)
    (trial,) = job.wait()
    assert job.notes(attempt=2, step=saved_at, weight=saved_at)
    assert (winner(job)[1], trial["caveats"]) == (3, [])


@pytest.mark.parametrize("grant", ["memory", "nothing"])
def test_under_pbt_each_trial_resumes_from_its_step_and_keeps_what_it_says(box, grant):
    report = "trial.report(loss=losses[step - 1] + config['x'])"
    keys = {"trials": 4, "max_steps": 6, "scheduler": {"name": "pbt", "interval": 2}}
    job = tracking(box, grant, VALLEY, report, **keys)
    job.run()
    resumed = [each for each in job.notes() if each["step"]]
    assert resumed and all(each["weight"] == each["step"] for each in resumed)
    said, weight = winner(job)
    assert weight == 3 if grant == "memory" else f"saved at step {weight:.0f}" in said


@pytest.mark.parametrize(
    ("grant", "how", "losses", "step"),
    [
        ("all", "overwritten", VALLEY, 3),
        ("links", "renamed", VALLEY, 3),
        ("links", "overwritten", SLOPE, 4),
        ("nothing", "overwritten", SLOPE, 4),
    ],
)
def test_a_large_file_is_kept_from_the_scoring_step(box, grant, how, losses, step):
    job = saving(box, grant, how, losses)
    (trial,) = job.run()
    assert (trial["checkpoint_step"], trial["caveats"], job.done.stderr) == (step, [], "")
    assert set((best(job)[1] / "model.pt").read_bytes()) == {step}


@pytest.mark.parametrize("grant", ["links", "nothing"])
def test_a_large_file_that_is_overwritten_before_it_is_copied_is_not_passed_off(box, grant):
    job = saving(box, grant, "overwritten", VALLEY)
    job.run()
    said, folder = best(job)
    (step,) = set((folder / "model.pt").read_bytes())
    assert step != 3 and f"saved at step {step}" in said
    assert "rename it into place" in job.done.stderr


def test_a_write_into_a_linked_file_is_noticed_even_within_a_tick_of_the_clock(box):
    after = """if step == 3:
            with open(path, "r+b") as file:
                file.write(b"x")
            os.utime(path, ns=(written, written))"""
    code = PRELUDE.format(grant=GRANTS["links"]) + FOLDER.format(
        losses=VALLEY,
        save=f"global written; {SAVES['renamed']}; os.utime(path); written = path.stat().st_mtime_ns",
        after=after,
    )
    job = Job(box, code)
    (trial,) = job.run()
    kept = set((best(job)[1] / "model.pt").read_bytes())
    assert kept == {trial["checkpoint_step"]} and trial["caveats"]


def test_an_allowance_covers_its_least_and_no_more_at_first():
    allowance = Allowance(share=1e-9, least_s=10)
    assert allowance.covers(Cost(4, 4), Cost(5, 5))
    assert not allowance.covers(Cost(6, 6), Cost(5, 5))
    assert not allowance.covers(Cost(6, 6), part=0.5)
