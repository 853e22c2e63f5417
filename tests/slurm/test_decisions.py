"""What a launcher decides, without Slurm."""

import dataclasses
import subprocess

import pytest

from hpod.model.errors import InputError
from hpod.model.fleet import SupervisorStatus, WorkerStatus
from hpod.slurm import commands, failures
from hpod.slurm.commands import Job
from hpod.slurm.job_spec import JobSpec, parse_options
from hpod.slurm.sizing import Demand, Sizing
from hpod.worker.options import WorkerOptions


def supervisor(workers=0, running=0, refusal=None):
    offered = {"e": workers * (WorkerStatus("w", ()),)} if workers else {}
    refusals = {"e": refusal} if refusal else {}
    return SupervisorStatus("node", 1, "default", workers=offered, refusals=refusals, running={"e": running})


def demand(trials, experiment="e", revision=0):
    return Demand(experiment, experiment, revision, trials)


def test_a_job_counts_for_as_many_trials_as_it_has_shown_to_hold():
    sizing = Sizing(first_guess=1)
    assert sizing.jobs_wanted([demand(9)], [], []) == 9
    assert sizing.jobs_wanted([demand(9)], [supervisor(workers=4)], []) == 3
    assert sizing.jobs_wanted([demand(9), demand(2, "other")], [], []) == 5
    assert sizing.jobs_wanted([demand(9)], [], [supervisor(workers=5, running=5)]) == 1


def test_three_jobs_that_refuse_an_experiment_end_its_demand_until_it_is_updated():
    sizing = Sizing(first_guess=1)
    for _ in range(3):
        sizing.note_departure([demand(5)], supervisor(workers=1, refusal="it is full"))
    for _ in range(3):
        assert sizing.jobs_wanted([demand(5)], [], []) == 5
        sizing.note_departure([demand(5)], supervisor(refusal="no GPU"))
    assert sizing.why_given_up(demand(5)) == "no GPU"
    assert sizing.jobs_wanted([demand(5), demand(2, "other")], [], []) == 2
    assert sizing.jobs_wanted([demand(5, revision=1)], [], []) == 5


def test_after_a_failure_one_job_is_tried_until_a_worker_arrives():
    record = failures.Failures()
    assert record.allowed(8, unproven=0, now=0) == 8
    record.note_failure("why", ["1", "2"], served_s=0, now=0)
    assert record.is_echo("2") and not record.is_echo("3")
    assert [record.allowed(8, unproven, now) for unproven, now in ((0, 1), (1, 99), (0, 99))] == [0, 0, 1]
    record.note_arrival()
    assert record.allowed(8, unproven=0, now=99) == 8


@pytest.mark.parametrize(("served_s", "allowed"), [(5, 0), (3600, 1)])
def test_only_jobs_that_fail_early_end_the_submitting(served_s, allowed):
    record = failures.Failures()
    for _ in range(3):
        record.note_failure("why", [], served_s, now=0)
    assert record.allowed(8, unproven=0, now=999) == allowed
    record.note_success()
    assert record.allowed(8, unproven=0, now=999) == 8


@pytest.mark.parametrize(
    ("state", "with_worker", "without"),
    [
        ("COMPLETED", False, False),
        ("TIMEOUT", False, True),
        ("unknown", False, True),
        ("CANCELLED", True, True),
    ],
)
def test_which_ends_are_failures(state, with_worker, without):
    assert [failures.has_failed(Job("1", state), each) for each in (True, False)] == [with_worker, without]


def test_a_job_without_a_log_points_to_the_folder(tmp_path):
    job = Job("7", "FAILED", 4021, node="n1", reason="JobLaunchFailure", folder=str(tmp_path))
    assert "on n1 as FAILED (JobLaunchFailure). It left no" in failures.explain(job)


def test_no_ids_never_means_all_jobs(monkeypatch):
    monkeypatch.setenv("PATH", "")
    for action in (commands.cancel, commands.withdraw, commands.ask_to_leave):
        action([])
        with pytest.raises(commands.SlurmError):
            action(["1"])


@pytest.mark.parametrize(
    "text",
    ["gpu", "-p gpu job.sbatch", "--time=9 job.sbatch", "-Jmine", "--array=0-3", "-o x", "'open", "-- x"],
)
def test_options_that_would_take_the_jobs_from_the_launcher_are_refused(text):
    with pytest.raises(InputError, match="--slurm"):
        parse_options(text)


def test_the_name_follows_what_the_jobs_are():
    spec = JobSpec(parse_options("-p gpu --comment 'a b'"), WorkerOptions(), "broker")
    assert spec.options == ("-p", "gpu", "--comment", "a b")
    changes = [{"options": ()}, {"broker": "other"}, {"worker": WorkerOptions(experiment="e")}]
    assert len({spec.name, *(dataclasses.replace(spec, **each).name for each in changes)}) == 4
    assert dataclasses.replace(spec, worker=WorkerOptions(exit_when_idle_s=5)).name == spec.name


def test_text_stays_text_in_the_script(tmp_path, monkeypatch):
    odd = "a 'b' $(touch made) {c}"
    program = tmp_path / "my python"
    program.write_text('#!/bin/sh\nprintf "%s\\n" "$HPOD_BROKER" "$@"\n')
    program.chmod(0o755)
    monkeypatch.setattr("sys.executable", str(program))
    script = JobSpec((), WorkerOptions(pool=odd), "").script({"HPOD_BROKER": odd})
    done = subprocess.run(
        ["/bin/bash"], input=script, env={"PATH": str(tmp_path)}, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.splitlines() == [odd, "-m", "hpod", "worker", f"--pool={odd}", "--exit-when-idle=60s"]


def test_the_command_line_refuses_what_cannot_work_before_it_starts_a_broker(own):
    for arguments, code, message in (
        (["worker", "--max-jobs", 2], 2, "--max-jobs goes with --slurm"),
        (["run", "e.yaml", "--slurm", "", "--debug"], 2, "do not go together"),
        (["worker", "--slurm", "-p gpu"], 1, "needs `sbatch` on the PATH"),
    ):
        assert message in own.hpod(*arguments, env={"PATH": ""}, code=code).stderr
    assert not own.home.exists()


@pytest.mark.parametrize(
    ("options", "too_short", "enough"),
    [
        ("", "4:00", "5:00"),
        ("--signal=B:USR1@3600", "1:00:00", "1-00:00:00"),
        ("--signal USR1", "2:00", "3:00"),
    ],
)
def test_a_time_limit_must_outlast_the_warning_before_it(options, too_short, enough):
    spec = JobSpec(parse_options(options), WorkerOptions(), "")
    for limit in (enough, "UNLIMITED"):
        spec.check_time_limit(Job("1", "PENDING", time_limit=limit))
    with pytest.raises(InputError, match="no time to train"):
        spec.check_time_limit(Job("1", "PENDING", time_limit=too_short))
