"""Devices through real supervisors. Only NVML is stood in for."""

import json
import os
import signal
from collections import Counter

import pytest

from tests.harness import ROOT, is_alive, wait_for
from tests.job import Job, outcomes

pytestmark = pytest.mark.slow

HOLDING = """
def train(config, trial):
    note(number=trial.number, sees=os.environ["CUDA_VISIBLE_DEVICES"], devices=trial.devices,
         threads=os.environ["OMP_NUM_THREADS"], blas=os.environ["OPENBLAS_NUM_THREADS"])
    gate()
    return 1
"""


def gpus(box, *described):
    """The environment of a worker on a machine with these GPUs."""
    draft = box.folder / "nvml.draft"
    draft.write_text(json.dumps({"gpus": described}))
    draft.replace(box.folder / "nvml.json")
    return {"PYTHONPATH": str(ROOT / "tests/fake_nvml"), "FAKE_NVML": str(box.folder / "nvml.json")}


def most_at_once(trials):
    """By device."""
    attempts = [each for trial in trials for each in trial["attempts"]]
    most = Counter()
    for one in attempts:
        live = [each for each in attempts if each["started"] <= one["started"] < each["ended"]]
        most |= Counter(device for each in live for device in each["devices"])
    return most


@pytest.mark.parametrize(
    ("options", "groups", "warning"),
    [
        ("--workers 2 --devices 0,1,2,3", ["01", "23"], None),
        ("--workers 3 --devices 0,1,2,3", ["0", "1", "2"], "3"),
        ("--workers 2 --devices 0,1,2,3 --device-sharing", ["0123", "0123"], None),
        ("--workers 2 --devices 2,3 --cpu", ["", ""], None),
        ("--devices 0-2", ["0", "1", "2"], None),
        ("--devices cuda:1 --device-sharing", ["1", "1"], None),
    ],
)
def test_the_groups(own, options, groups, warning):
    done = own.hpod("worker", "--dry-run", "--json", *options.split(), env=gpus(own, *[{}] * 4))
    assert json.loads(done.stdout) == {"groups": [list(each) for each in groups]}
    assert warning in done.stderr if warning else not done.stderr


def test_too_few_devices_a_device_twice_and_the_cpu_fallback(own):
    env = gpus(own, *[{}] * 4)
    said = own.hpod("worker", "--dry-run", "--workers", 5, env=env, code=2).stderr
    assert all(each in said for each in ("5", "4", "--device-sharing", "--cpu"))
    assert "twice" in own.hpod("worker", "--dry-run", "--devices", "1,1", env=env, code=2).stderr
    own.hpod("worker", "--dry-run", "--workers", 0, code=2)
    done = own.hpod("worker", "--dry-run", "--json", "--workers", 2, env=gpus(own))
    assert json.loads(done.stdout) == {"groups": [[], []]} and "CPU" in done.stderr


@pytest.mark.parametrize(
    ("options", "resources", "each_device", "at_once"),
    [
        ([], None, 1, 2),
        (["--device-sharing", "--workers", 4], None, 2, 4),
        ([], {"gpus": 0.3}, 3, 6),
        ([], {"gpus": 2}, 1, 1),
        (["--device-sharing", "--workers", 8], {"gpu_memory": "5GiB"}, 3, 6),
    ],
)
def test_devices_are_filled_and_never_over_committed(box, options, resources, each_device, at_once):
    job = Job(box, HOLDING, trials=14, resources=resources).submit()
    job.worker("--devices", "0,1", *options, env=gpus(box, {}, {}, {}))
    job.await_notes(at_once)
    wait_for(lambda: [len(each["holders"]) for each in job.status()["devices"]] == [each_device] * 2)
    assert f"{job.name}" in box.hpod("status", job.name).stdout
    job.open_gate()
    assert most_at_once(job.wait()) == {"0": each_device, "1": each_device}
    for seen in job.notes():
        assert [each[:5] for each in seen["sees"].split(",")] == [f"GPU-{each}" for each in seen["devices"]]


def test_nothing_leaves_an_inherited_mask_and_cpu_hides_every_gpu(box):
    env = gpus(box, *[{}] * 8) | {"CUDA_VISIBLE_DEVICES": "4,5,6,7"}
    job = Job(box, HOLDING, trials=2).submit()
    job.worker("--devices", "0,1", env=env)
    assert sorted(each["sees"][:5] for each in job.await_notes(2)) == ["GPU-4", "GPU-5"]
    job.open_gate()
    job.wait()
    Job(box, HOLDING, name=f"cpu-{box.id}", pool=f"cpu-{box.id}").run(env=env)
    assert job.notes()[-1]["sees"] == ""


def test_a_trial_waits_while_other_peoples_processes_hold_the_memory(box):
    job = Job(box, "def train(config): return 1", resources={"gpu_memory": "8GiB"}).submit()
    job.worker("--device-sharing", env=gpus(box, {"used_gib": 12}))
    job.await_reason("only 4 GiB free")
    gpus(box, {"used_gib": 1})
    assert job.wait()[0]["state"] == "completed"


def test_memory_is_learned_from_earlier_trials(box):
    code = """
    def train(config, trial):
        from hpod.runtime import running
        running.peak_gpu_bytes = lambda: 5 << 30
        time.sleep(0.2)
        return 1
    """
    job = Job(box, code, trials=24, searcher="auto")
    trials = job.run("--device-sharing", "--workers", 4, env=gpus(box, {}))
    assert trials[0]["attempts"][0]["peak_gpu_bytes"] == 5 << 30
    assert most_at_once(trials[12:]) == {"0": 2}


def test_out_of_memory_beside_others_is_retried_alone_and_free(box):
    code = """
    def train(config, trial):
        note(number=trial.number)
        gate()
        if trial.number == 1 or (trial.number == 0 and trial.attempt == 1):
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
        time.sleep(0.2)
        return 1
    """
    job = Job(box, code, trials=8, retries=0).submit()
    job.worker("--device-sharing", env=gpus(box, {}))
    job.await_notes(2)
    job.open_gate()
    trials = job.wait()
    assert outcomes(trials[0]) == ["out_of_memory", "completed"]
    assert (trials[1]["state"], outcomes(trials[1])) == ("failed", ["out_of_memory"] * 2)
    attempts = [each for trial in trials for each in trial["attempts"]]
    for alone in (trial["attempts"][1] for trial in trials[:2]):
        assert [
            each for each in attempts if each["started"] < alone["ended"] and each["ended"] > alone["started"]
        ] == [alone]


def test_threads_are_a_share_of_the_cores_unless_the_user_sets_them(box):
    job = Job(box, HOLDING)
    job.open_gate()
    job.run(workers=64)
    Job(box, HOLDING, name=f"own-{box.id}", env={"OMP_NUM_THREADS": "3"}).run(workers=64)
    assert [(each["threads"], each["blas"]) for each in job.notes()] == [("1", "1"), ("3", "3")]


SHARING = "def train(config): note(name=config['name']); time.sleep(0.15); return 1"


def rivals(box, **described):
    jobs = [
        Job(box, SHARING, name=f"{name}-{box.id}", config={"name": name}, **keys)
        for name, keys in described.items()
    ]
    return [job.submit() for job in jobs]


def test_a_higher_priority_goes_first_and_equals_take_turns(box):
    jobs = rivals(
        box, a={"trials": 8}, b={"trials": 8}, urgent={"trials": 4, "priority": 5, "max_concurrent": 1}
    )
    wait_for(lambda: all(job.status()["trials"]["queued"] for job in jobs))
    jobs[0].worker()
    for job in jobs:
        job.wait()
    order = [each["name"] for each in jobs[0].notes()]
    assert order[:4] == ["urgent"] * 4
    assert 2 <= order[4:12].count("a") <= 6


def test_a_large_request_does_not_starve_and_uses_what_is_left(box):
    (small,) = rivals(box, small={"trials": "unlimited"})
    small.worker("--devices", "0-3", env=gpus(box, *[{}] * 4))
    small.await_notes(6)
    (large,) = rivals(box, large={"trials": 3, "resources": {"gpus": 4}})
    trials = large.wait()
    small.await_notes(len(small.notes(name="small")) + 4, name="small")
    box.hpod("cancel", small.name)
    assert set(most_at_once(trials + small.trials()).values()) == {1}


RANKS = """
import torch
def train(config, trial):
    total = torch.ones(1)
    torch.distributed.all_reduce(total)
    names = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_PORT", "CUDA_VISIBLE_DEVICES")
    note(number=trial.number, rank=trial.rank, x=config["x"], **{name: os.environ[name] for name in names})
    gate()
    try:
        for step in trial.steps():
            if config["crash"] and trial.rank == 1 and step == 2:
                os.abort()
            torch.distributed.barrier()
            if trial.rank == 0 or config["all_report"]:
                trial.report(loss=trial.number + trial.rank, total=total.item())
    finally:
        note(left=trial.number, step=trial.step)
"""


@pytest.mark.parametrize("all_report", [True, False])
def test_distributed_trials_get_their_own_devices_and_ports_and_stop_together(box, all_report):
    keys = {
        "resources": {"gpus": 2, "distributed": True},
        "config": {"crash": False, "all_report": all_report},
    }
    job = Job(box, RANKS, trials=6, max_steps=9, scheduler="asha", **keys).submit()
    job.worker("--devices", "0-3", env=gpus(box, *[{}] * 4))
    first = job.await_notes(4)
    assert len({each["MASTER_PORT"] for each in first}) == 2
    assert len({device for each in first for device in each["CUDA_VISIBLE_DEVICES"].split(",")}) == 4
    assert len({(each["number"], each["x"], each["MASTER_PORT"]) for each in first}) == 2
    assert sorted((each["RANK"], each["LOCAL_RANK"], each["WORLD_SIZE"]) for each in job.notes(number=0)) == [
        ("0", "0", "2"),
        ("1", "1", "2"),
    ]
    job.open_gate()
    trials = job.wait()
    assert (job.steps(0), trials[0]["last"]) == (list(range(1, 10)), {"loss": 0, "total": 2})
    assert trials[5]["state"] == "stopped"
    for trial in trials:
        assert [each["step"] for each in job.notes(left=trial["number"])] == [trial["step"]] * 2


def test_one_ranks_crash_ends_every_rank(box):
    keys = {"resources": {"gpus": 0, "distributed": 2}, "config": {"crash": True, "all_report": True}}
    job = Job(box, RANKS, retries=0, max_steps=9, **keys)
    job.open_gate()
    assert "rank 1 was killed by SIGABRT" in job.run(code=1)[0]["reason"]
    assert not any(is_alive(each["pid"]) for each in job.notes())


def test_distributed_data_parallel_is_killed_paused_and_resumed(box):
    code = """
    import torch
    def train(config, trial):
        torch.distributed.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
        trial.track(model=model, optimizer=optimizer)
        for step in trial.steps():
            if config["waits"] and (step, trial.attempt) in ((4, 1), (6, 2)):
                note(rank=trial.rank, attempt=trial.attempt)
                gate(f"go{trial.attempt}")
                time.sleep(3)
            loss = (model(torch.randn(8, 3) + trial.rank) - 1).square().mean()
            optimizer.zero_grad(), loss.backward(), optimizer.step()
            trial.report(loss=loss, checkpoint=step == 3)
    """
    keys = {"resources": {"gpus": 0, "distributed": 2}, "max_steps": 8, "seed": 4}
    job = Job(box, code, config={"waits": True}, **keys).submit()
    job.worker()
    job.await_checkpoint(3)
    os.kill(job.await_notes(rank=1)[0]["pid"], signal.SIGKILL)
    job.await_notes(2, attempt=2)
    job.await_record(lambda trial: trial.progress.step == 5)
    box.hpod("pause", job.name)
    job.open_gate("go2")
    job.await_record(lambda trial: trial.state == "paused")
    box.hpod("resume", job.name)
    assert [each["from_step"] for each in job.wait()[0]["attempts"]] == [0, 3, 6]
    calm = Job(box, code, name=f"calm-{box.id}", config={"waits": False}, **keys).submit()
    calm.wait()
    assert [each["metrics"] for each in job.show()["history"]] == [
        each["metrics"] for each in calm.show()["history"]
    ]


def test_a_trainable_that_says_distributed_gets_a_process_per_gpu(box):
    code = """
    class Base(hpod.Trainable):
        distributed = True

    class Model(Base):
        def step(self):
            note(rank=self.trial.rank)
            return {"loss": 1}
    """
    job = Job(box, code, run="train.py:Model", max_steps=1)
    job.run("--workers", 1, env=gpus(box, {}, {}))
    assert sorted(each["rank"] for each in job.notes()) == [0, 1]
