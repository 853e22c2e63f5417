import pytest

from tests.harness import ROOT

pytestmark = pytest.mark.slow

# Each takes one safeguard out of every process of the run.
SABOTAGE = {
    "counted twice": (
        "kill supervisor",
        """
        from hpod.engine.attempts import Attempts
        start = Attempts._start
        def without_going_back_to_the_checkpoint(self, trial, message):
            progress, attempt = trial.progress, start(self, trial, message)
            trial.progress, attempt.from_report = progress, progress.reports
            return attempt
        Attempts._start = without_going_back_to_the_checkpoint
        from hpod.runtime.main_rank import MainRank
        MainRank._save = lambda *arguments, **options: None
        """,
    ),
    "stuck": (
        "kill supervisor",
        "from hpod.driver.heartbeats import HeartbeatMonitor\nHeartbeatMonitor.look = lambda self, state: {}",
    ),
    "lost": ("kill trial", "from hpod.runtime import randomness\nrandomness.restore = lambda states: None"),
    "orphans": ("kill trial", "from hpod.runtime import descendants as d\nd.adopt_orphans = lambda: None"),
}


def chaos(own, *options, **how):
    env = {"TMPDIR": str(own.folder), "PYTHONPATH": str(own.project)}
    return own.python("-m", "scripts.chaos_run", *options, env=env, cwd=ROOT, timeout=280, **how)


def test_nothing_is_lost_under_random_faults(own):
    said = chaos(own, "--faults", 25, "--trials", 20, "--seed", 1).stdout
    assert said.splitlines()[-1].endswith("0 lost, 0 counted twice, 0 stuck, 0 orphans")
    assert said.splitlines()[-1].startswith("25 faults")


@pytest.mark.parametrize("finding", SABOTAGE)
def test_the_checker_fails_when_a_safeguard_is_taken_out(own, finding):
    fault, patch = SABOTAGE[finding]
    own.write("sitecustomize.py", patch)
    patience = 10 if finding == "stuck" else 120
    options = ("--faults", 6, "--trials", 12, "--only", fault, "--patience", patience)
    # All of a run's few faults may land where they do no harm.
    runs = (chaos(own, *options, "--seed", seed, code=None) for seed in range(4))
    failed = next(each for each in runs if each.returncode)
    assert failed.returncode == 1 and f"\n{finding}: " in failed.stdout
