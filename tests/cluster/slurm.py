"""A real one-node Slurm, on a machine that has only loopback."""

import contextlib
import os
import shutil

import pytest

from tests.harness import wait_for

needs_slurm = pytest.mark.skipif(
    not all(map(shutil.which, ("slurmctld", "slurmd", "sbatch", "munged"))),
    reason="needs Slurm and munge: .ci/system-packages installs them",
)

_CONFIG = """
ClusterName=test
SlurmctldHost={node}(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=/run/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SelectType=select/cons_tres
DefMemPerCPU=1000
GresTypes=gpu
NodeName={node} NodeAddr=127.0.0.1 CPUs=16 RealMemory=64000 Gres=gpu:2
PartitionName=all Nodes={node} Default=YES State=UP GraceTime=100
PartitionName=urgent Nodes={node} State=UP PriorityTier=2
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
"""


@contextlib.contextmanager
def slurm(machine):
    folder = machine.folder / "slurm"
    for name in ("state", "spool"):
        (folder / name).mkdir(parents=True)
    (folder / "slurm.conf").write_text(_CONFIG.format(node=machine.name, folder=folder))
    (folder / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
    (folder / "key").touch(0o600)
    (folder / "key").write_bytes(os.urandom(128))
    machine.env["SLURM_CONF"] = str(folder / "slurm.conf")
    # getaddrinfo offers Slurm no IPv4 while 127.0.0.1 is the only address.
    machine.run("ip", "address", "add", "10.0.0.1/32", "dev", "lo")
    daemons = [_munge(machine, folder / "key")]
    daemons += [machine.spawn("slurmctld", "-D"), machine.spawn("slurmd", "-D")]
    wait_for(lambda: "idle" in machine.run("sinfo", "-h", "-o", "%T", code=None).stdout.split(), "the node")
    try:
        yield
    finally:
        if left := list(jobs(machine)):
            machine.run("scancel", *left)
        wait_for(lambda: not jobs(machine), "the jobs to end")
        for each in reversed(daemons):
            each.stop()


def _munge(machine, key):
    machine.run("mount", "-t", "tmpfs", "none", "/run")
    files = ["--socket=/run/munge.socket", "--pid-file=/run/munged.pid", "--seed-file=/run/munged.seed"]
    daemon = machine.spawn("munged", "--foreground", "--force", f"--key-file={key}", *files)
    wait_for(lambda: machine.run("test", "-S", "/run/munge.socket", code=None).returncode == 0, "munge")
    return daemon


def add_login_node(node, login):
    """It can submit to `node`'s Slurm, over a cable. The two share none of their folders."""
    folder = node.folder.with_name("slurm-login")
    folder.mkdir()
    shutil.copy(node.folder / "slurm/key", folder)
    config = (node.folder / "slurm/slurm.conf").read_text()
    (folder / "slurm.conf").write_text(config.replace("127.0.0.1", "10.0.1.1"))
    login.env["SLURM_CONF"] = str(folder / "slurm.conf")
    node.connect(login, "10.0.1")
    with (node.folder / "hosts").open("a") as hosts:
        hosts.write(f"10.0.1.2 {login.name}\n")
    _munge(login, folder / "key")


def jobs(machine):
    """The state of each job that has not ended, by id."""
    return dict(line.split() for line in machine.run("squeue", "-h", "-r", "-o", "%i %T").stdout.splitlines())


def start_again_now(machine, job):
    """Slurm holds a requeued job back for two minutes, and refuses to start it in the second of its end."""
    wait_for(lambda: jobs(machine).get(job) == "PENDING", f"job {job} to be requeued")
    machine.run("scontrol", "update", f"JobId={job}", "StartTime=now+2")
