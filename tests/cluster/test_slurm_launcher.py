"""`--slurm` against a real Slurm, whose one node has two GPUs."""

import contextlib
import re
import shutil
import signal
import stat
import time

import psutil
import pytest

from tests.cluster.machines import needs_namespaces
from tests.cluster.slurm import add_login_node, jobs, needs_slurm, slurm
from tests.harness import wait_for
from tests.job import Job, outcomes

pytestmark = [needs_namespaces, needs_slurm, pytest.mark.slow, pytest.mark.timeout(600)]

ONE_GPU = "--partition=all --gres=gpu:1 --time=2:00:00"
GATED = """
def train(config, trial):
    state = {"steps": []}
    trial.track(state=state)
    note(number=trial.number, attempt=trial.attempt, resumed=trial.step, job=os.environ["SLURM_JOB_ID"])
    for step in trial.steps():
        if step == 2:
            note(waits=True)
            gate()
        state["steps"].append(step)
        trial.report(loss=1 / step, done=len(state["steps"]), checkpoint=True)
"""
TICKING = """
def train(config, trial):
    state = {"steps": 0}
    trial.track(state=state)
    note(number=trial.number, attempt=trial.attempt, resumed=trial.step, job=os.environ["SLURM_JOB_ID"])
    for step in trial.steps():
        time.sleep(0.2)
        state["steps"] += 1
        note(step=step)
        trial.report(loss=1, steps=state["steps"], enough=int((OUTSIDE / "go").exists()))
"""


@pytest.fixture
def node(machine):
    node = machine("node")
    with slurm(node):
        yield node


def every_job(node):
    """The state of each, ended or not."""
    return node.run("squeue", "-h", "--states=all", "-o", "%T").stdout.split()


def await_output(process, text):
    wait_for(lambda: text in process.output or process.process.poll() is not None, repr(text))
    assert text in process.output


def assert_secret(node, invite):
    for process in node.processes():
        with contextlib.suppress(psutil.Error):
            assert invite not in " ".join(process.cmdline())
    for path in node.folder.rglob("*"):
        with contextlib.suppress(OSError):
            if (
                path.is_file()
                and path.stat().st_mode & stat.S_IROTH
                and node.home / "data" not in path.parents
            ):
                assert invite.encode() not in path.read_bytes(), path


def test_the_queue_grows_to_16_jobs_outlasts_its_launcher_and_a_requeue_and_drains_to_none(node):
    stranger = node.run(
        "sbatch", "--parsable", "--hold", "--job-name=hpod-worker", "--wrap=true"
    ).stdout.strip()
    job = Job(node, TICKING, trials=20, max_concurrent=3, retries=0, stop={"enough": 1}, score="last")
    # A job that went idle before its first claim would be replaced, and the jobs are counted.
    command = ["worker", "--slurm", ONE_GPU, "--max-jobs", 16, "--pool", job.pool, "--exit-when-idle", "12s"]

    def ours():
        return set(jobs(node)) - {stranger}

    launcher = node.start(*command)
    await_output(launcher, "with logs in")
    assert not ours()
    job.submit()
    await_output(launcher, "2 running, 1 pending (Resources)")
    # An update replaces a trial that the driver has not yet seen to start.
    wait_for(lambda: sum(each["step"] > 0 for each in job.trials()) == 2, "both trials to report")
    node.hpod("update", job.name, "--set", "max_concurrent=18", "--yes")
    wait_for(lambda: len(ours()) == 16, "16 jobs")
    queue = ours()
    assert job.status()["demand"] == 18
    assert "Another hpod" in node.hpod(*command, code=1).stderr

    launcher.send(signal.SIGKILL)
    launcher.wait()
    launcher = node.start(*command)
    await_output(launcher, "Took over 16 jobs")
    first = job.await_notes(number=0)[0]["job"]
    script = node.run("scontrol", "write", "batch_script", first, "-").stdout
    assert_secret(node, re.search(r"hpod1-\S+", script)[0])
    assert [each["role"] for each in node.json("broker", "status")["invites"]] == ["worker"]

    node.run("scontrol", "requeue", first)
    assert job.await_notes(number=0, attempt=2)[0]["resumed"] > 0
    assert ours() == queue
    job.open_gate()
    trials = job.wait()
    assert [each["state"] for each in trials] == 20 * ["completed"]
    assert outcomes(trials[0]) == ["preempted", "completed"]
    assert all(each["last"]["steps"] == each["step"] for each in trials)
    wait_for(lambda: not ours(), "the queue to drain")
    assert "warning" not in launcher.output and len(every_job(node)) == 17

    assert launcher.stop() == 130
    assert jobs(node) == {stranger: "PENDING"}
    assert node.json("broker", "status")["invites"] == []


def test_a_run_from_a_login_node_gives_a_preempted_trial_the_whole_grace_time(node, machine, tmp_path):
    login = machine("login")
    add_login_node(node, login)
    job = Job(login, GATED, max_steps=3, retries=0)
    shared = tmp_path / "shared"
    shutil.copytree(login.project, shared)
    login.env["TEST_FOLDER"] = str(shared.parent)
    login.folder, own_folder = shared.parent, login.folder  # where the notes and the gate are
    command = ["run", job.file, "--slurm", "--cpus-per-task=16 --time=2:00:00"]
    try:
        run = login.start(*command, cwd=shared)
        job.await_notes(waits=True)
        first = job.notes(attempt=1)[0]["job"]
        log = shared / f"hpod-slurm/{first}.log"
        urgent = node.run("sbatch", "--parsable", "--partition=urgent", "-c16", "--wrap=sleep 600").stdout
        wait_for(lambda: "Slurm's notice leaves trials" in log.read_text(), "the worker to hear of it")
        time.sleep(27)  # past what a worker allows without Slurm's word
        job.open_gate()
        job.await_reason("Slurm jobs: 1 pending")

        run.send(signal.SIGINT)
        assert run.wait() == 130 and "is paused" in run.output
        wait_for(lambda: list(jobs(node)) == [urgent.strip()], "its job to be cancelled")
        node.run("scancel", urgent.strip())
        login.hpod(*command, cwd=shared)
        (trial,) = job.trials()
        assert outcomes(trial) == ["preempted", "completed"]
        assert (job.notes(attempt=2)[0]["resumed"], trial["last"]["done"]) == (2, 3)
        assert {each["host"] for each in trial["attempts"]} == {"node"}
        wait_for(lambda: not jobs(node), "the last job to end")
    finally:
        login.folder = own_folder


def test_a_rejected_job_shows_slurms_reason(node):
    job = Job(node, GATED)
    for options, reason in (("--partition=nope", "invalid partition"), ("--time=2", "no time to train")):
        assert reason in node.hpod("run", job.file, "--slurm", options, code=2).stderr
    wait_for(lambda: not jobs(node), "the short job to be cancelled")
    assert "invalid partition" in node.hpod("worker", "--slurm", "-p nope", "--dry-run", code=2).stderr
    shown = node.hpod("worker", "--slurm", ONE_GPU, "--dry-run")
    assert "--gres=gpu:1" in shown.stdout and "on nodes node" in shown.stderr
    assert len(every_job(node)) == 1


def test_a_job_that_crashes_shows_why_and_is_tried_twice_more(node):
    job = Job(node, GATED, trials=9)
    done = node.hpod("run", job.file, "--slurm", "--export=ALL,HPOD_SCRATCH=/dev/null/x", code=1)
    error = done.stderr.partition("error: Jobs failed 3 times in a row")[2]
    assert "on node as FAILED (it exited with code 1)" in error and "Set HPOD_SCRATCH" in error
    assert every_job(node) == 6 * ["FAILED"]  # four at first, and then one at a time


def test_jobs_that_cannot_run_the_trials_are_not_submitted_for_ever(node):
    job = Job(node, GATED, trials=3, resources={"gpus": 2})
    launcher = node.start(
        "worker",
        "--slurm",
        "",
        "--cpu",
        "--pool",
        job.pool,
        "--experiment",
        job.name,
        "--exit-when-idle",
        "5s",
    )
    await_output(launcher, "with logs in")
    job.submit()
    assert launcher.wait() == 1
    assert "since they take no trial: a trial needs 2 GPUs" in launcher.output


def test_a_run_ends_with_the_first_job_that_cannot_prepare_the_environment(node):
    job = Job(node, GATED, python="/absent/python")
    said = node.hpod("run", job.file, "--slurm", ONE_GPU, code=1).stderr
    assert "on node, it has no interpreter or environment at /absent/python" in said
    assert job.status()["state"] == "paused"
    wait_for(lambda: not jobs(node), "the job to end")
    assert len(every_job(node)) == 1


def test_a_limit_on_jobs_caps_the_queue_and_a_workers_invite_is_enough(node):
    """The test's Slurm keeps no accounts, so a wrapper plays the limit."""
    wrapper = node.write(
        "../bin/sbatch",
        f"""
        #!/bin/sh
        echo >> {node.folder}/submissions
        [ "$(squeue -h | wc -l)" -lt 2 ] && exec {shutil.which("sbatch")} "$@"
        echo "sbatch: error: QOSMaxSubmitJobPerUserLimit" >&2
        exit 1
        """,
    )
    wrapper.chmod(0o755)
    node.hpod("broker", "start")
    assert "--host 0.0.0.0" in node.hpod("worker", "--slurm", "", code=2).stderr
    invite = node.hpod("broker", "invite", "--role", "worker").stdout.strip()
    job = Job(node, GATED, trials=9).submit()
    env = {"PATH": f"{wrapper.parent}:{node.env['PATH']}", "HPOD_BROKER": invite}
    launcher = node.start("worker", "--slurm", "--hold", "--pool", job.pool, env=env)
    await_output(launcher, "2 pending (JobHeldUser)")
    job.await_reason("2 pending (JobHeldUser)")
    assert launcher.stop() == 130
    assert launcher.output.count("QOSMaxSubmitJobPerUserLimit") == 1
    assert len((node.folder / "submissions").read_text()) == 3 and not jobs(node)
    job.await_reason("no worker serves the pool")
