"""Only a folder that another trial has used is changed."""

from hpod.integrations.output_folder import own_folder
from hpod.model.progress import Scoring
from hpod.runtime.job import Job


def job(tmp_path, number, attempt=1):
    return Job(Scoring(()), folder=str(tmp_path / f"attempt-{number}-{attempt}"), number=number, seed=7)


def test_the_first_trial_keeps_the_folder_in_every_attempt(tmp_path):
    shared = str(tmp_path / "shared")
    for attempt in (1, 2):
        assert own_folder(shared, job(tmp_path, 0, attempt)) == shared
        inner = own_folder(shared, job(tmp_path, 1, attempt))
        assert inner == f"{shared}/trial-1-7" == own_folder(inner, job(tmp_path, 1, attempt))


def test_a_folder_of_the_attempt_is_not_touched(tmp_path):
    own = f"{job(tmp_path, 0).work}/output"
    assert own_folder(own, job(tmp_path, 0)) == own
    assert not list(tmp_path.iterdir())
