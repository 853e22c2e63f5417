import os
import tempfile
from pathlib import Path

from hpod.worker.scratch import remove

NOBODY = 65534


def test_folders_that_a_trial_made_read_only_are_removed_and_those_that_it_linked_are_left_alone():
    was_root = os.geteuid() == 0
    if was_root:  # whom no mode stops
        os.seteuid(NOBODY)
    try:
        with tempfile.TemporaryDirectory() as name:
            attempt, data = Path(name, "attempt"), Path(name, "data")
            data.mkdir(0o500)
            (attempt / "a/b").mkdir(parents=True)
            (attempt / "a/b/file").touch()
            (attempt / "a/link").symlink_to(data)
            (attempt / "a/b").chmod(0o555)
            (attempt / "a").chmod(0)
            remove(attempt)
            assert not attempt.exists() and data.stat().st_mode & 0o777 == 0o500
    finally:
        if was_root:
            os.seteuid(0)
