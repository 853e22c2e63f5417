import pytest

from scripts.chaos_run.faults import KINDS
from tests.harness import ROOT

pytestmark = pytest.mark.slow

# Each takes one safeguard out of every process of the run.
SABOTAGE = {
    "counted twice": (
        "kill trial",
        """
        from hpod.engine import attempts
        from hpod.engine.attempts import Attempts
        attempts._start_over = lambda trial, attempt: None
        start = Attempts._start
        def without_going_back_to_the_checkpoint(self, trial, message):
            progress, attempt = trial.progress, start(self, trial, message)
            trial.progress, attempt.from_report = progress, progress.reports
            return attempt
        Attempts._start = without_going_back_to_the_checkpoint
        from hpod.runtime.checkpoint.saving import Saver
        Saver.save = lambda *arguments, **options: None
        """,
    ),
    "stuck": (
        "kill supervisor",
        "from hpod.driver.heartbeats import HeartbeatMonitor\nHeartbeatMonitor.look = lambda self, state: {}",
    ),
    "lost": ("kill trial", "from hpod.runtime import randomness\nrandomness.restore = lambda states: None"),
    "wrong": (
        "kill trial",
        """
        from hpod.runtime import adapters
        adapter_for = adapters.adapter_for
        def saving_the_first_state_for_ever(name, value):
            adapter, first = adapter_for(name, value), []
            def save(value):
                first.append(dict(value))
                return adapter.save(first[0])
            return adapters.Adapter(save, adapter.load)
        adapters.adapter_for = saving_the_first_state_for_ever
        """,
    ),
    "orphans": ("kill trial", "from hpod.runtime import descendants as d\nd.adopt_orphans = lambda: None"),
}


def chaos(own, *options, **how):
    env = {"TMPDIR": str(own.folder), "PYTHONPATH": str(own.project)}
    return own.python("-m", "scripts.chaos_run", *options, env=env, cwd=ROOT, timeout=280, **how)


def test_nothing_is_lost_under_random_faults(own):
    kinds = [f"--only={each}" for each in KINDS if each != "fill disk"]
    said = chaos(own, "--faults", 20, "--trials", 10, *kinds, "--features", "asha", "pauses").stdout
    assert said.splitlines()[-1].endswith("0 lost, 0 counted twice, 0 stuck, 0 wrong, 0 orphans")
    assert said.splitlines()[-1].startswith("20 faults")


@pytest.mark.parametrize("finding", SABOTAGE)
def test_the_checker_fails_when_a_safeguard_is_taken_out(own, finding):
    fault, patch = SABOTAGE[finding]
    own.write("sitecustomize.py", patch)
    patience = 10 if finding == "stuck" else 120
    faults = 0 if finding == "wrong" else 5
    options = ("--faults", faults, "--trials", 8, "--only", fault, "--patience", patience, "--features")
    # All of a run's few faults may land where they do no harm.
    runs = (chaos(own, "--seed", seed, *options, code=None) for seed in range(4))
    failed = next(each for each in runs if f"\n{finding}: " in each.stdout)
    assert failed.returncode == 1
    assert finding != "wrong" or "\nwrong: the winner's weights are of step 1 and" in failed.stdout
