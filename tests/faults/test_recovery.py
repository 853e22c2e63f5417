"""Killing, freezing and signalling real processes."""

import contextlib
import os
import random
import signal
import time

import psutil
import pytest

from tests.harness import is_alive, wait_for
from tests.job import Job, outcomes

pytestmark = pytest.mark.slow

LEASE_S = 4
RESUMABLE = """
def train(config, trial):
    state = {"done": []}
    trial.track(state=state)
    note(attempt=trial.attempt, resumed=trial.step, x=config["x"], number=trial.number)
    for step in trial.steps():
        if step == 4 and trial.attempt == 1:
            note(waits=True)
            gate()
        state["done"].append(step)
        trial.report(loss=1 / step, done=len(state["done"]), checkpoint=step == 2)
"""
ENDLESS = """
def train(config, trial):
    state = {"steps": 0}
    trial.track(state=state)
    note(attempt=trial.attempt, resumed=trial.step)
    for step in trial.steps():
        time.sleep(0.05)
        state["steps"] += 1
        note(step=step)
        trial.report(loss=1, steps=state["steps"], enough=int((OUTSIDE / "go").exists()))
"""
UNTIL_GO = {"stop": {"enough": 1}}


def assert_unbroken(job, number=0):
    trial = job.show(number)
    assert trial["state"] == "completed"
    assert [(each["step"], each["metrics"]["steps"]) for each in trial["history"]] == [
        (step, step) for step in range(1, trial["step"] + 1)
    ]
    return trial


@contextlib.contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def test_a_killed_workers_trial_resumes_elsewhere_free_of_charge(brisk):
    notes = str(brisk.folder / "ends")
    brisk.write(
        "watching.py",
        f"""
        import hpod
        class Watching(hpod.Searcher):
            def suggest(self, number, trials):
                return {{"x": 0.25}}
            def on_end(self, trial):
                with open({notes!r}, "a") as file:
                    print(trial.state, trial.loss, file=file)
        """,
    )
    job = Job(brisk, RESUMABLE, max_steps=5, retries=0, searcher="watching:Watching").submit()
    first = job.worker(env={"HPOD_SCRATCH": str(brisk.folder / "disk")})
    job.await_checkpoint(2)
    job.await_record(lambda trial: trial.progress.step == 3)
    first.send(signal.SIGKILL)
    job.worker()
    (trial,) = job.wait()
    assert outcomes(trial) == ["lost", "completed"]
    assert [(each["resumed"], each["x"]) for each in job.notes(number=0)] == [(0, 0.25), (2, 0.25)]
    assert (job.steps(), trial["last"]["done"]) == ([1, 2, 3, 4, 5], 5)
    assert (brisk.folder / "ends").read_text() == "completed 0.2\n"


def test_a_restarted_worker_does_not_wait_for_its_predecessors_lease(own):
    own.hpod("broker", "start", "--lease", "1h", timeout=900)
    job = Job(own, RESUMABLE, max_steps=5).submit()
    first = job.worker()
    job.await_checkpoint(2)
    first.send(signal.SIGKILL)
    first.wait()
    job.worker()
    assert outcomes(job.wait()[0]) == ["lost", "completed"]
    assert len(list((own.folder / "scratch").iterdir())) == 1


def test_a_driver_killed_twenty_times_and_then_frozen_changes_nothing(own):
    own.hpod("broker", "start", "--lease", "2s", timeout=900)
    code = """
    def train(config, trial):
        if trial.number == 29:
            gate()
        for step in trial.steps():
            time.sleep(0.3)
            trial.report(loss=config["x"] / step)
    """
    job = Job(own, code, trials=30, max_steps=4, seed=3).submit()
    job.worker(workers=2)
    own.start("driver")
    moments, killed = random.Random(0), set()
    with own.store() as store:
        experiment = store.experiments.by_name(job.name).id

        def new_driver():
            driver = store.leases.driver(experiment)
            return driver and driver.live and driver.pid not in killed and driver.pid

        for _ in range(20):
            killed.add(pid := wait_for(new_driver, "a new driver"))
            time.sleep(moments.uniform(0, 0.8))
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        killed.add(pid := wait_for(new_driver))
        with frozen(pid):
            wait_for(new_driver, "the standby to take over")
        wait_for(lambda: not is_alive(pid), "the woken driver to step down")
    job.open_gate()
    trials = job.wait()
    assert [(each["state"], each["step"]) for each in trials] == [("completed", 4)] * 30
    assert job.status()["steps"] == 120
    undisturbed = Job(own, "def train(config): return 1", name="calm", trials=30, seed=3).run()
    assert [each["params"] for each in trials] == [each["params"] for each in undisturbed]


@pytest.mark.parametrize("outage", ["frozen", "stopped"])
def test_trials_train_on_while_the_database_is_away(own, outage):
    own.hpod("broker", "start", "--lease", f"{LEASE_S}s", timeout=900)
    job = Job(own, ENDLESS, **UNTIL_GO).submit()
    job.worker()
    job.await_record(lambda trial: trial.progress.step)
    with (
        frozen(own.json("broker", "status")["mongod_pid"]) if outage == "frozen" else contextlib.nullcontext()
    ):
        if outage == "stopped":
            own.hpod("broker", "stop")
        job.await_notes(len(job.notes()) + 2 * LEASE_S * 20)
    own.hpod("broker", "start")
    job.await_notes(len(job.notes()) + int(1.5 * LEASE_S * 20))
    job.open_gate()
    job.wait()
    assert outcomes(assert_unbroken(job)) == ["completed"]


def test_an_experiment_goes_on_after_everything_was_killed(own):
    own.hpod("broker", "start", "--lease", f"{LEASE_S}s", timeout=900)
    job = Job(own, ENDLESS, checkpoint={"every": 0}, **UNTIL_GO).submit()
    job.worker()
    job.await_checkpoint(3)
    for process in (everything := own.processes()):
        process.suspend()
    for process in everything:
        process.kill()
    own.hpod("broker", "start")
    job.worker()
    assert job.await_notes(attempt=2)[0]["resumed"] >= 3
    job.open_gate()
    job.wait()
    assert_unbroken(job)


def test_a_trial_that_holds_the_gil_for_three_leases_stays_alive(brisk):
    code = f"import ctypes\ndef train(config): return ctypes.PyDLL(None).sleep({3 * LEASE_S})"
    assert outcomes(Job(brisk, code).run()[0]) == ["completed"]


def test_a_frozen_worker_cannot_overwrite_the_newer_attempt_and_serves_on(brisk):
    code = """
    def train(config, trial):
        note(number=trial.number, attempt=trial.attempt)
        if trial.attempt == 1 or trial.number == 1:
            gate(f"go{trial.number}")
        return trial.attempt
    """
    job = Job(brisk, code, trials=2, max_concurrent=1).submit()
    sleeper = job.worker()
    job.await_record(lambda trial: trial.attempts)
    with frozen(sleeper.pid):
        other = job.worker()
        job.await_record(lambda trial: trial.state == "completed")
        job.open_gate("go0")
        other.stop()
    # Until it hears that it was taken for dead, it may claim under its old identity.
    wait_for(lambda: sleeper.output.count("is ready") == 2, "the woken worker to join anew")
    job.open_gate("go1")
    first, second = job.wait()
    assert (first["score"], outcomes(job.show(0))) == (2, ["superseded", "completed"])
    assert second["state"] == "completed"
    assert second["attempts"][-1]["worker"] != first["attempts"][0]["worker"]
    assert "joins anew" in sleeper.output


def test_sigterm_as_slurm_sends_it_saves_and_hands_back(box):
    job = Job(box, ENDLESS, retries=0, score="last", checkpoint={"keep": 0}, **UNTIL_GO).submit()
    worker = job.worker()
    job.await_notes(step=3)
    family = psutil.Process(worker.pid)
    for process in 2 * [family, *family.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.terminate()
    assert worker.wait() == 0
    reached = job.notes()[-1]["step"]
    job.open_gate()
    job.worker()
    job.wait()
    assert job.notes(attempt=2)[0]["resumed"] == reached
    assert outcomes(assert_unbroken(job)) == ["preempted", "completed"]


@pytest.mark.parametrize("leaving", ["sys.exit(0)", "os._exit(0)", "stop.append(1)"])
def test_a_script_whose_handler_exits_0_is_not_taken_for_complete(box, leaving):
    code = f"""
    def train(config, trial):
        stop = []
        signal.signal(signal.SIGTERM, lambda *_: {leaving})
        trial.report(loss=2)
        note()
        while trial.attempt == 1 and not stop:
            time.sleep(0.02)
        return 1
    """
    job = Job(box, code, retries=0).submit()
    worker = job.worker()
    job.await_notes()
    for process in psutil.Process(worker.pid).children(recursive=True):
        process.terminate()
    assert outcomes(job.wait()[0]) == ["lost", "completed"]


def test_pause_saves_and_resume_goes_on_from_there(box):
    job = Job(box, ENDLESS, **UNTIL_GO).submit()
    job.worker()
    job.await_record(lambda trial: trial.progress.step >= 3)
    box.hpod("pause", job.name)
    paused = job.await_record(lambda trial: trial.state == "paused")
    job.open_gate()
    box.hpod("resume", job.name)
    job.wait()
    assert job.notes(attempt=2)[0]["resumed"] == paused.progress.step
    assert outcomes(assert_unbroken(job)) == ["paused", "completed"]


STUBBORN = """
def train(config, trial):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    started = subprocess.run(
        [sys.executable, "-c", "import subprocess as s; print(s.Popen(['sleep', '999'], "
         "start_new_session=True, stdout=s.DEVNULL).pid)"], stdout=subprocess.PIPE)
    note(grandchild=int(started.stdout), keeper=os.getppid())
    gate()
    return 1
"""


@pytest.mark.parametrize("end", ["timeout", "cancel", "return", "supervisor killed", "keeper killed"])
def test_no_descendant_survives(box, end):
    # The timeout has to leave a busy machine the time to start the descendants.
    job = Job(box, STUBBORN, timeout="10s" if end == "timeout" else None).submit()
    worker = job.worker()
    family = job.await_notes()[0]
    if end == "cancel":
        job.await_record(lambda trial: trial.attempts)
        box.hpod("cancel", job.name)
    elif end == "return":
        job.open_gate()
    elif end != "timeout":
        os.kill(worker.pid if end == "supervisor killed" else family["keeper"], signal.SIGKILL)
    wait_for(lambda: not is_alive(family["pid"]) and not is_alive(family["grandchild"]), "them to end")
    if end == "timeout":
        (trial,) = job.wait(code=1)
        assert outcomes(trial) == ["timeout"] and "timeout of 10s" in trial["reason"]
    elif end == "keeper killed":
        job.open_gate()
        assert outcomes(job.wait()[0]) == ["lost", "completed"]
    box.hpod("delete", job.name, "--yes")


def test_a_broken_machine_is_benched_and_uses_up_no_retries(box):
    code = """
    def train(config, trial):
        if "BROKEN" in os.environ:
            note(broken=True)
            raise OSError("bad driver")
        gate()
        time.sleep(0.1)
        return 1
    """
    job = Job(box, code, trials=30).submit()
    job.worker()
    job.await_record(lambda trial: trial.attempts)
    broken = job.worker(env={"BROKEN": "1"})
    job.await_notes(broken=True)
    job.open_gate()
    assert {each["state"] for each in job.wait()} == {"completed"}
    assert any("benched" in each and "bad driver" in each for each in job.status()["warnings"])
    assert "benched" in broken.output


def test_a_trial_that_kills_its_supervisor_every_time_ends_as_failed(brisk):
    code = """
    import psutil
    def train(config, trial):
        if trial.number == 0:
            os.kill(next(each.pid for each in psutil.Process().parents() if "worker" in each.cmdline()), 9)
            time.sleep(60)
        return 1
    """
    job = Job(brisk, code, trials=2).submit()
    workers = [job.worker()]

    def ended_with_workers_replaced():
        if workers[-1].process.poll() is not None:
            workers.append(job.worker())
        return job.status()["state"] != "running"

    wait_for(ended_with_workers_replaced, timeout=200)
    killer, other = job.wait()
    assert (killer["state"], other["state"]) == ("failed", "completed")
    assert "killing its worker" in killer["reason"]
