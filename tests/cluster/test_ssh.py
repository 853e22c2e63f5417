"""`--ssh`, against a real sshd."""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess
import sys

import psutil
import pytest

from tests.cluster.machines import needs_namespaces
from tests.cluster.sshd import PASSWORD, UID, Laptop, needs_sshd
from tests.harness import ROOT, is_alive, wait_for
from tests.job import Job, outcomes

pytestmark = [needs_namespaces, needs_sshd, pytest.mark.slow]

ONE = ("--cpu", "--workers", 1)
# It trains until the gate opens. Only an unbroken state gives the sum of all steps.
COUNTING = """
    def train(config, trial):
        state = {"total": 0}
        trial.track(state=state)
        for step in trial.steps():
            state["total"] += step
            time.sleep(0 if (OUTSIDE / "go").exists() else 0.2)
            trial.report(loss=state["total"])
            note(step=step)
"""
STEPS = 900


@pytest.fixture
def laptop(tmp_path):
    with contextlib.closing(Laptop(tmp_path / "laptop")) as made:
        yield made


def notes(server):
    path = server.account / "notes"
    return [json.loads(each) for each in path.read_text().split("\n")[:-1]] if path.exists() else []


def await_steps(server, more=2):
    wanted = len(notes(server)) + more
    wait_for(lambda: len(notes(server)) >= wanted, f"steps on {server.name}")


def await_output(command, text, count=1):
    wait_for(lambda: command.output.count(text) >= count or command.process.poll() is not None, repr(text))
    assert command.output.count(text) >= count, command.output


def assert_each_step_counted_once(job):
    assert job.steps() == list(range(1, STEPS + 1))
    assert job.trials()[0]["last"]["loss"] == STEPS * (STEPS + 1) // 2


def test_fresh_accounts_that_share_a_home_get_this_hpod_and_keep_their_own_packages(laptop):
    near = laptop.server("near", "AllowTcpForwarding local", shell="/bin/tcsh")
    far = laptop.server("far", shell="/bin/tcsh", home=near.account)
    near.connect(far, "10.0.9")
    laptop.plug(far, False)
    laptop.add("config", "Host behind\n HostName 10.0.9.2\n User ada\n ProxyJump near\n RequestTTY force")
    laptop.add("known_hosts", f"10.0.9.2 {far.key}")
    (near.account / ".cshrc").write_text("echo Welcome\necho -n no end of line\n")
    (near.account / "random.py").write_text("raise SystemExit('a file in the home folder was imported')")
    user_site = laptop.run("ssh", "near", "python3 -m site --user-site", code=None).stdout
    packages = near.account / user_site.strip().partition("/home/ada/")[2]
    packages.mkdir(parents=True)
    (packages / "their_torch.py").write_text("VERSION = 7")
    assert "No module named" in laptop.run("ssh", "near", "python3 -c 'import hpod'", code=1).stderr

    job = Job(
        laptop,
        """
        import socket, their_torch

        def train(config, trial):
            note(host=socket.gethostname(), user=os.getuid(), hpod=hpod.__file__)
            gate()
            print("trained with", their_torch.VERSION)
            trial.report(loss=config["x"])
        """,
        trials=2,
    )
    run = laptop.start("run", job.file, "--ssh", "near,behind", *ONE)
    wait_for(lambda: len(notes(near)) == 2 or run.process.poll() is not None, "a trial on each machine")
    assert {(each["host"], each["user"]) for each in notes(near)} == {("near", UID), ("far", UID)}, run.output
    assert [each["role"] for each in laptop.invites()] == ["worker"]
    assert laptop.json("broker", "status")["host"] == "127.0.0.1"
    for process in (*laptop.processes(), *near.accounts_processes()):
        with contextlib.suppress(psutil.Error):
            assert "hpod1-" not in str((process.cmdline(), process.environ()))
    (near.account / "go").touch()
    assert run.wait() == 0
    assert "warning" not in run.output
    assert [each["state"] for each in job.trials()] == ["completed"] * 2
    assert "trained with 7" in laptop.hpod("logs", job.name, 0).stdout
    assert laptop.invites() == []
    for each in (near, far):
        each.await_nothing_left()

    sent = near.account / notes(near)[0]["hpod"].removeprefix("/home/ada/")
    assert sent.read_bytes() == (ROOT / "hpod/__init__.py").read_bytes()
    again = laptop.hpod(
        "worker", "--ssh", "near", "--experiment", job.name, "--cpu", "--workers", 2, "--dry-run"
    )
    assert again.stdout.splitlines() == ["near: worker 0: CPU", "near: worker 1: CPU"]
    assert "Sending" in run.output and "Sending" not in again.stderr


def test_a_workers_invite_to_a_tls_broker_is_passed_on_and_an_environment_there_is_used(laptop):
    server = laptop.server("gpu1")
    laptop.run("ssh", "gpu1", "python3 -m venv --without-pip venv")
    laptop.hpod("broker", "start", "--host", "127.0.0.1")
    invite = laptop.write("invite", laptop.hpod("broker", "invite", "--role", "worker").stdout)
    training = """
        def train(config, trial):
            note(prefix=sys.prefix)
            trial.report(loss=1)
        """
    job = Job(laptop, training, python="~/venv").submit()
    worker = job.worker("--ssh", "gpu1", "--broker", invite, *ONE)
    assert outcomes(job.wait()[0]) == ["completed"]
    assert notes(server)[0]["prefix"] == "/home/ada/venv"
    needy = Job(laptop, training, name="needy", space={"x": "scipy(beta, {a: 2, b: 5})"}).submit()
    needy.await_reason("lacks scipy")
    assert worker.stop() == 0
    server.await_nothing_left()
    assert len(laptop.invites()) == 1


def test_a_trial_trains_on_while_the_connection_is_dropped_or_falls_silent(laptop):
    server = laptop.server("gpu1")
    laptop.hpod("broker", "start", "--lease", "5m")
    job = Job(laptop, COUNTING, max_steps=STEPS)
    run = laptop.start("run", job.file, "--ssh", "gpu1", *ONE)
    await_steps(server)
    server.drop_logins()
    await_output(run, "Connected again")
    laptop.plug(server, False)
    await_output(run, "The connection is lost", 2)
    await_steps(server)
    laptop.plug(server, True)
    (server.account / "go").touch()
    assert run.wait() == 0
    assert outcomes(job.trials()[0]) == ["completed"]
    assert len({each["pid"] for each in notes(server)}) == 1
    assert_each_step_counted_once(job)
    server.drop_logins()  # sshd has not noticed that the silent one is over
    server.await_nothing_left()


def test_ctrl_c_saves_the_trial_and_leaves_nothing_there(laptop):
    server = laptop.server("gpu1")
    job = Job(laptop, COUNTING, max_steps=STEPS)
    run = laptop.start("run", job.file, "--ssh", "gpu1", *ONE)
    await_steps(server)
    trial = psutil.Process(notes(server)[0]["pid"])
    resident = next(each for each in trial.parents() if "hpod.ssh.resident" in each.cmdline())
    workers = [each.pid for each in resident.children(recursive=True)]
    os.killpg(run.pid, signal.SIGINT)  # as a terminal sends it: to ssh too
    assert run.wait() == 130
    assert "is paused" in run.output and "connection is lost" not in run.output
    # Only what carried the connection may outlast the command, by a moment.
    assert not any(map(is_alive, workers))
    server.await_nothing_left()
    assert laptop.invites() == []

    (server.account / "go").touch()
    job.run("--ssh", "gpu1", *ONE)
    assert outcomes(job.trials()[0]) == ["preempted", "completed"]
    assert [each["step"] for each in notes(server)].count(1) == 1
    assert_each_step_counted_once(job)


def test_a_run_that_loses_its_terminal_ends_as_at_ctrl_c(laptop):
    server = laptop.server("gpu1")
    job = Job(laptop, COUNTING, max_steps=STEPS)
    terminal, theirs = pty.openpty()
    command = ["setsid", "--ctty", sys.executable, "-m", "hpod", "run", job.file, "--ssh", "gpu1", *ONE]
    run = subprocess.Popen(
        laptop._inside(command, None), stdin=theirs, stdout=theirs, stderr=theirs, env=laptop.env
    )
    try:
        await_steps(server)
    finally:
        for each in (terminal, theirs):
            os.close(each)
        code = run.wait(90)
    assert code == 130
    wait_for(lambda: job.status()["state"] == "paused", "the pause")
    assert outcomes(job.trials()[0]) == ["preempted"]
    server.await_nothing_left()


def test_a_killed_launchers_worker_is_sent_away_by_the_next_or_leaves_by_itself(laptop):
    server = laptop.server("gpu1")
    laptop.hpod("broker", "start", "--lease", "6s")
    job = Job(laptop, COUNTING, max_steps=STEPS).submit()
    first = job.worker("--ssh", "gpu1", *ONE)
    await_steps(server)
    orphans = [each.pid for each in server.accounts_processes()]
    invite = laptop.invites()
    first.send(signal.SIGKILL)
    wait_for(lambda: not is_alive(first.pid), "its end")  # it is not reaped, so its id is still taken

    second = job.worker("--ssh", "gpu1", *ONE, env={"_HPOD_SSH_PATIENCE_SECONDS": "2"})
    await_output(second, "gpu1: worker 0: CPU")
    wait_for(lambda: not any(each.pid in orphans for each in server.accounts_processes()), "the orphans' end")
    assert len(laptop.invites()) == 1 and laptop.invites() != invite
    await_steps(server)
    second.send(signal.SIGKILL)
    server.await_nothing_left()


def test_each_machine_that_cannot_be_used_says_why_and_no_host_key_is_trusted(laptop):
    laptop.server("stranger", known=False)
    old = laptop.server("old", "SetEnv HPOD_PYTHON=/bin/false")
    laptop.server("plain")
    trusted = (laptop.ssh / "known_hosts").read_text()
    hosts = "stranger,old,plain,127.0.0.1"
    said = laptop.hpod("worker", "--ssh", hosts, "--devices", "0,0", code=1).stderr
    assert re.search(
        r"stranger: ssh could not log in: Host key verification failed.*`ssh stranger true`", said
    )
    assert "old: No Python 3.10 or later" in said
    assert "plain: Device 0 is listed twice" in said
    assert re.search(r"127.0.0.1: ssh could not log in: .*Connection refused", said)
    assert (laptop.ssh / "known_hosts").read_text() == trusted
    assert laptop.invites() == []
    old.await_nothing_left()


def test_ssh_asks_its_questions_at_the_terminal_and_again_after_a_loss(laptop):
    server = laptop.server("gpu1", "PubkeyAuthentication no", "PasswordAuthentication yes", known=False)
    terminal, theirs = pty.openpty()
    os.set_blocking(terminal, False)
    command = ["setsid", "--ctty", sys.executable, "-m", "hpod", "worker", "--ssh", "gpu1", *ONE]
    launcher = subprocess.Popen(
        laptop._inside(command, None), stdin=theirs, stdout=theirs, stderr=theirs, env=laptop.env
    )
    screen = bytearray()

    def answer(question, keys):
        def is_asked():
            with contextlib.suppress(BlockingIOError):
                screen.extend(os.read(terminal, 4096))
            return question.encode() in screen

        wait_for(is_asked, f"{question!r} on the terminal")
        screen.clear()
        os.write(terminal, keys.encode())

    try:
        answer("Are you sure you want to continue", "yes\n")
        answer("password:", PASSWORD + "\n")
        answer("worker 0: CPU", "")
        server.drop_logins()
        answer("password:", PASSWORD + "\n")
        answer("Connected again", "\x03")
        assert launcher.wait(90) == 130
        server.await_nothing_left()
    finally:
        print(screen.decode())
        launcher.kill()
        launcher.wait()
        for each in (terminal, theirs):
            os.close(each)
