"""`--device-sharing` through real supervisors, on the stand-in NVML and a device that the trials simulate."""

import re

import pytest

from tests.harness import wait_for
from tests.job import Job, outcomes
from tests.worker.test_devices import gpus, most_at_once

pytestmark = pytest.mark.slow

# Each trial on a device has a file in its folder. They slow each other down, and show their memory to NVML.
SHARED_DEVICE = """
import fcntl

def show_memory(folder, gib):
    with open(OUTSIDE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        used = gib * len(os.listdir(folder))
        (OUTSIDE / "draft").write_text(json.dumps({"gpus": [{"used_gib": used}]}))
        (OUTSIDE / "draft").replace(OUTSIDE / "nvml.json")
    return used

def compute(folder, seconds, saturation):
    while seconds > 0:
        began = time.monotonic()
        time.sleep(min(seconds, 0.05))
        seconds -= (time.monotonic() - began) * min(1, saturation / len(os.listdir(folder)))

def train(config, trial):
    (device,) = trial.devices
    (folder := OUTSIDE / f"device{device}").mkdir(exist_ok=True)
    (mine := folder / str(os.getpid())).touch()
    try:
        if config["gib"] and show_memory(folder, config["gib"]) > 16:
            raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 64 bytes.")
        for step in trial.steps():
            compute(folder, 0.3 + 0.3 * config["x"], config["saturation"][int(device)])
            if config["reports"]:
                trial.report(loss=1)
        return 1
    finally:
        mine.unlink()
        if config["gib"]:
            show_memory(folder, config["gib"])
"""


def sharing(box, *saturation, gib=0, reports=True, **keys):
    config = {"saturation": saturation, "gib": gib, "reports": reports}
    return Job(box, SHARED_DEVICE, config=config, **{"trials": "unlimited", "max_steps": 10, **keys})


def await_findings(job, *patterns):
    """One for each device."""

    def found():
        devices = job.status()["devices"]
        pairs = zip(patterns, devices, strict=False)
        return devices and all(re.match(pattern, each["packing"] or "") for pattern, each in pairs)

    wait_for(found, f"the findings {patterns}", timeout=180)


def finished(job):
    job.box.hpod("cancel", job.name)
    job.box.hpod("wait", job.name, code=None)
    return [each for each in job.trials() if each["state"] == "completed"]


def test_each_device_finds_its_own_number_and_says_so(box):
    # An adaptive searcher orders no more trials than there are workers.
    job = sharing(box, 1, 3, 8, searcher="auto").submit()
    worker = job.worker("--device-sharing", env=gpus(box, {}, {}, {}))
    await_findings(
        job, "one trial at a time|2 trials", r"[3-5] trials at once are about [23]\.", "([7-9]|10) trials"
    )
    assert re.search(r"device 2: .*trials at once are about", box.hpod("status", job.name).stdout)
    assert re.search(r"Device 1: [3-5] trials at once .* more gain little or nothing", worker.output)
    finished(job)


def test_memory_that_only_the_driver_shows_bounds_the_number(box):
    job = sharing(box, 8, gib=4, trials=18)
    trials = job.run("--device-sharing", env=gpus(box, {}))
    assert re.search("device 0 .*: 3 trials at once .* no more fit in its memory", job.done.stdout)
    assert most_at_once(trials) == {"0": 3}
    assert all(outcomes(each) == ["completed"] for each in trials)


def test_trials_that_report_only_at_their_end_are_packed_too(box):
    job = sharing(box, 4, reports=False, max_steps=2).submit()
    job.worker("--device-sharing", env=gpus(box, {}))
    # The longer a trial's process takes to start, the more trials it takes to keep the device busy.
    await_findings(job, "([3-9]|1[0-2]) trials")
    finished(job)


def test_the_next_experiment_gets_a_number_of_its_own(box):
    light = sharing(box, 4).submit()
    light.worker("--device-sharing", env=gpus(box, {}))
    await_findings(light, "[3-6] trials")
    finished(light)
    heavy = sharing(box, 1, name=f"heavy-{box.id}", max_steps=5).submit()
    await_findings(heavy, "one trial at a time|2 trials")
    finished(heavy)
