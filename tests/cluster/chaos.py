"""The chaos test's project and checker, for faults that `scripts/chaos` cannot deal."""

import shutil

from tests.broker import onlooker
from tests.harness import ROOT


def keep_diary(sandbox):
    """For the trials of its workers."""
    sandbox.env["CHAOS_DIARY"] = str(sandbox.folder / "diary")


def submit(sandbox, trials, steps):
    shutil.copytree(ROOT / "scripts/chaos_run/project", sandbox.project, dirs_exist_ok=True)
    sets = (f"trials={trials}", f"max_steps={steps}", "scheduler=none", "retries=0")
    sandbox.hpod("submit", "experiment.yaml", "--name", "job", *(f"--set={each}" for each in sets))


def assert_nothing_lost(sandbox, workers):
    found = onlooker.ask(sandbox, onlooker.outcome)
    diaries = sandbox.folder / "diaries"
    diaries.write_text("".join((each.folder / "diary").read_text() for each in workers))
    assert onlooker.ask(sandbox, onlooker.chaos_findings, diary=str(diaries)) == []
    return found
