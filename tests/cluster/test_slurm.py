import pytest

from tests.broker import job
from tests.broker.support import status
from tests.cluster.machines import needs_namespaces
from tests.cluster.slurm import jobs, needs_slurm, slurm, start_again_now
from tests.harness import ROOT, wait_for

pytestmark = [needs_namespaces, needs_slurm, pytest.mark.slow]


def submit(node, script, *options):
    return node.run(
        "sbatch", "--parsable", *options, ROOT / "hpod/templates/slurm" / script, cwd=node.folder
    ).stdout.strip()


def test_a_job_array_runs_a_search_through_requeues_and_gives_its_allocation_back(machine):
    node = machine("node")
    pace = job.pace(node)
    node.env["HPOD_IDLE"] = "3s"
    with slurm(node):
        broker = submit(node, "broker.sbatch")
        wait_for(lambda: status(node)["running"], "the broker's job")
        node.hpod("submit", job.write(node, 2))
        array = submit(node, "workers.sbatch", "--array=0-1")
        running = job.await_progress(node, running=2)
        assert len({tuple(each["attempts"][0]["devices"]) for each in running}) == 2

        node.run("scancel", "--batch", "--signal=USR1", f"{array}_1")  # as the near time limit does
        wait_for(lambda: jobs(node)[f"{array}_1"] == "PENDING", "the job to requeue itself")
        assert jobs(node)[f"{array}_0"] == "RUNNING"
        node.run("scontrol", "requeue", f"{array}_0")  # as pre-emption does
        handed_back = job.await_queued(node, 2)
        node.run("scancel", "--batch", "--signal=USR1", broker)
        start_again_now(node, broker)
        wait_for(lambda: status(node)["running"], "the broker's second run")
        pace.unlink()
        for task in (0, 1):
            start_again_now(node, f"{array}_{task}")

        found = job.assert_complete(node, 2)
        assert [each["last"]["first"] for each in found] == [each["step"] + 1 for each in handed_back]
        wait_for(lambda: list(jobs(node)) == [broker], "the idle workers to exit")
