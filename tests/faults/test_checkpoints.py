import shutil
import signal

import pytest

from hpod.runtime.checkpoint import portable
from tests.harness import wait_for
from tests.job import Job, outcomes

pytestmark = pytest.mark.slow

COUNTING = """
def train(config, trial):
    state = {"step": 0}
    trial.track(state=state)
    for step in trial.steps():
        state["step"] = step
        BODY
"""


def counting(*lines):
    return COUNTING.replace("BODY", "\n        ".join(lines))


def stored(job):
    with job.box.store() as store:
        return store.blobs.ids(store.experiments.by_name(job.name).id)


def best_state(job):
    job.box.hpod("best", job.name, "--checkpoint", job.box.folder / "best")
    return portable.read(job.box.folder / "best" / "state.msgpack")


def test_a_trial_that_moves_to_another_machine_ends_bit_identical(brisk):
    code = """
    import hashlib, random, numpy, torch
    def train(config, trial):
        model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(0.3), torch.nn.Linear(8, 1))
        optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
        schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [2, 5])
        trial.track(model=model, optimizer=optimizer, schedule=schedule)
        data = torch.randn(16, 4)
        for step in trial.steps():
            if step == 5 and "WAIT" in os.environ:
                gate()
            loss = (model(data) - random.random() - numpy.random.rand()).square().mean()
            optimizer.zero_grad(), loss.backward(), optimizer.step(), schedule.step()
            weights = hashlib.sha256(b"".join(each.detach().numpy().tobytes() for each in model.parameters()))
            trial.report(loss=loss, weights=weights.hexdigest(), checkpoint=step == 3)
    """
    job = Job(brisk, code, max_steps=8, seed=1).submit()
    first = job.worker(env={"WAIT": "1", "HPOD_SCRATCH": str(brisk.folder / "a")})
    job.await_checkpoint(3)
    first.send(signal.SIGKILL)
    shutil.rmtree(brisk.folder / "a")
    job.worker()
    assert job.wait()[0]["attempts"][-1]["from_step"] == 3
    calm = Job(brisk, code, name=f"calm-{brisk.id}", max_steps=8, seed=1).submit()
    calm.wait()
    moved, unmoved = (
        [(each["step"], each["metrics"]) for each in one.show()["history"]] for one in (job, calm)
    )
    assert moved == unmoved and len(moved) == 8


def test_keep_leaves_the_best_three_of_a_hundred(box):
    job = Job(box, counting("trial.report(loss=config['x'] / step)"), trials=100, max_steps=2)
    trials = job.run(workers=4)
    best = sorted(trials, key=lambda each: each["score"])[:3]
    assert [each for each in trials if each["checkpoint_step"]] == sorted(
        best, key=lambda each: each["number"]
    )
    wait_for(lambda: len(stored(job)) == 3)


def test_step_10_comes_after_step_9(box):
    body = ("if step == 11 and trial.attempt == 1: os._exit(1)", "trial.report(loss=1, checkpoint=True)")
    job = Job(box, counting(*body), max_steps=12)
    assert [each["from_step"] for each in job.run()[0]["attempts"]] == [0, 10]
    assert job.steps() == list(range(1, 13))


def test_a_best_state_that_was_held_back_is_kept_and_overwrites_no_newer_one(box):
    body = (
        "if step == 5 and trial.attempt == 1: os._exit(1)",
        "trial.report(loss=[0.9, 0.2, 0.5, 0.6, 0.7][step - 1], checkpoint=step == 4)",
    )
    job = Job(box, counting(*body), max_steps=5)
    (trial,) = job.run()
    assert (trial["score"], trial["attempts"][1]["from_step"]) == (0.2, 4)
    assert best_state(job) == {"step": 2}


def test_every_is_the_least_time_between_saves(box):
    body = ("if step == 6 and trial.attempt == 1: os._exit(1)", "time.sleep(0.01)", "trial.report(loss=step)")
    for every, resumed in (("1h", 1), (0, 5)):
        job = Job(box, counting(*body), name=f"{every}-{box.id}", max_steps=6, checkpoint={"every": every})
        assert job.run()[0]["attempts"][1]["from_step"] == resumed


def test_slow_saves_are_spaced_out_further_than_every(box):
    code = """
    class Slow:
        def state_dict(self):
            note()
            time.sleep(3)

        def load_state_dict(self, state): pass

    def train(config, trial):
        trial.track(slow=Slow())
        for step in trial.steps():
            time.sleep(0.05)
            trial.report(loss=1)
    """
    job = Job(box, code, max_steps=10, checkpoint={"every": "10ms", "keep": 0})
    job.run()
    assert len(job.notes()) == 1


def test_a_trainable_resumes_from_its_state_dict(box):
    code = """
    class Adding(hpod.Trainable):
        def setup(self, config):
            self.total, self.each = 0, config["each"]

        def step(self):
            if (self.trial.step, self.trial.attempt) == (2, 1):
                os._exit(1)
            self.total += self.each
            return {"loss": -self.total}

        def state_dict(self): return {"total": self.total}

        def load_state_dict(self, state): self.total = state["total"]
    """
    (trial,) = Job(box, code, run="train.py:Adding", max_steps=4, config={"each": 5}).run()
    assert (trial["score"], [each["from_step"] for each in trial["attempts"]]) == (-20, [0, 2])


def test_own_files_are_restored_and_kept_files_outlive_an_attempt(box):
    code = """
    def train(config, trial):
        saved = trial.checkpoint_dir / "deep" / "count"
        note(found=sorted(each.name for each in trial.checkpoint_dir.iterdir()))
        saved.parent.mkdir(exist_ok=True)
        (trial.dir / f"attempt{trial.attempt}").touch()
        count = int(saved.read_text()) if saved.exists() else 0
        for step in trial.steps():
            count += 1
            saved.write_text(str(count))
            if step == 3 and trial.attempt == 1:
                raise OSError("once")
            trial.report(loss=-count, kept=len(os.listdir(trial.dir)))
    """
    job = Job(box, code, max_steps=4)
    assert job.run()[0]["last"] == {"loss": -4, "kept": 2}
    assert [each["found"] for each in job.notes()] == [[], ["deep"]]


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_checkpoints_can_go_to_a_path_or_url(box, scheme):
    outside = box.folder / "outside"
    body = ("if step == 2 and trial.attempt == 1: os._exit(1)", "trial.report(loss=1 / step + trial.number)")
    job = Job(box, counting(*body), trials=3, max_steps=3, checkpoint={"to": f"{scheme}{outside}", "keep": 1})
    assert [each["attempts"][1]["from_step"] for each in job.run()] == [1, 1, 1]
    wait_for(lambda: len(list(outside.iterdir())) == 1)
    assert best_state(job) == {"step": 3}


def test_a_full_disk_is_named_and_spares_the_previous_checkpoint(box):
    body = (
        "if step == 3 and trial.attempt == 1:",
        "    import errno, pathlib",
        "    write = pathlib.Path.write_bytes",
        "    pathlib.Path.write_bytes = lambda path, data: write(Path('/dev/full'), data)",
        "trial.report(loss=1 / step, checkpoint=True)",
    )
    job = Job(box, counting(*body), max_steps=4)
    first, second = job.run()[0]["attempts"]
    assert "No space left" in first["reason"] and "HPOD_SCRATCH" in first["reason"]
    assert (second["from_step"], job.steps()) == (2, [1, 2, 3, 4])


def test_a_store_that_cannot_be_written_is_named_and_the_trial_trains_on(box):
    (box.folder / "file").touch()
    job = Job(
        box, counting("trial.report(loss=1)"), max_steps=2, checkpoint={"to": str(box.folder / "file/x")}
    )
    assert outcomes(job.run()[0]) == ["completed"]
    assert any("checkpoint could not be stored" in each for each in job.status()["warnings"])


def test_a_damaged_checkpoint_is_named_and_never_loaded(box):
    outside = box.folder / "outside"
    body = ("trial.report(loss=1 / step, checkpoint=True)", "gate()", "os._exit(1)")
    job = Job(box, counting(*body), max_steps=3, checkpoint={"to": str(outside)}).submit()
    job.worker()
    job.await_checkpoint(1)
    (file,) = outside.iterdir()
    file.write_bytes(file.read_bytes().replace(b"step\x01", b"step\x02"))
    job.open_gate()
    assert "checksum" in job.wait(code=1)[0]["reason"]
