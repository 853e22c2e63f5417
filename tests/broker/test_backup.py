import contextlib
import io
import stat

import pytest

from hpod.store import backup
from tests.broker import job
from tests.broker.support import refusal
from tests.harness import Sandbox, wait_for


@pytest.fixture
def empty(tmp_path):
    with contextlib.closing(Sandbox(tmp_path / "second")) as sandbox:
        yield sandbox


class Stalling(io.BytesIO):
    """A slow disk: `meanwhile` happens when the backup first writes to `collection`."""

    def __init__(self, collection, meanwhile):
        super().__init__()
        self.stalled = False
        self._mark = b"\x02collection\x00%s%s\x00" % ((len(collection) + 1).to_bytes(4, "little"), collection)
        self._meanwhile = meanwhile

    def write(self, data):
        if not self.stalled and self._mark in data[:60]:
            self.stalled = True
            self._meanwhile()
        return super().write(data)


def in_mid_run(sandbox, trials):
    sandbox.hpod("broker", "start")
    pace = job.pace(sandbox)
    sandbox.start("worker", "--cpu", "--workers", 2)
    sandbox.hpod("submit", job.write(sandbox, trials))
    job.await_progress(sandbox, running=2)
    return pace


def finish(sandbox, file, trials):
    assert "the experiment job" in sandbox.hpod("broker", "restore", file).stdout
    sandbox.start("worker", "--cpu", "--workers", 2)
    found = job.assert_complete(sandbox, trials)
    assert [job.resumed(each) for each in found] == [True, True] + [False] * (trials - 2)


@pytest.mark.slow
def test_a_backup_taken_in_mid_run_finishes_in_an_empty_broker(own, empty):
    pace, file = in_mid_run(own, 3), own.folder / "backup"
    own.hpod("broker", "backup", file)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    pace.unlink()
    finish(empty, file, 3)
    assert [len(each["attempts"]) for each in job.assert_complete(own, 3)] == [1, 1, 1]
    assert "never held an experiment" in refusal(empty.hpod("broker", "restore", file, code=2))

    own.hpod("broker", "backup", file)
    later = {"HPOD_HOME": str(own.folder / "later")}
    try:
        own.hpod("broker", "restore", file, env=later)
        assert own.json("trials", "job", env=later) == own.json("trials", "job")
        assert "done with" in own.hpod("logs", "job", 2, env=later).stdout
    finally:
        own.hpod("broker", "stop", env=later)


@pytest.mark.slow
def test_a_slow_backup_keeps_its_cut_while_the_experiment_ends_and_drops_its_checkpoints(own, empty):
    pace = in_mid_run(own, 5)

    def end():
        pace.unlink()
        own.hpod("wait", "job")

    with own.store() as store:
        output = Stalling(b"rounds", end)
        assert backup.write(store, output) == ["job"]
        assert output.stalled
        condemned = {"condemned": True}
        wait_for(lambda: not store.connection.read(lambda db: db["blobs.files"].find_one(condemned)))
    (own.folder / "backup").write_bytes(output.getvalue())
    finish(empty, own.folder / "backup", 5)


@pytest.mark.slow
def test_an_experiment_deleted_during_a_backup_is_left_out(own, empty):
    in_mid_run(own, 2)
    with own.store() as store:
        experiment = store.experiments.by_name("job").id
        output = Stalling(b"rounds", lambda: store.experiments.delete(experiment))
        assert backup.write(store, output) == []
    (own.folder / "backup").write_bytes(output.getvalue())
    assert "0 experiments" in empty.hpod("broker", "restore", own.folder / "backup").stdout
    with empty.store() as store:
        assert store.journal.last_round(experiment) is None


@pytest.mark.slow
def test_files_that_are_no_whole_backup_are_refused(own, shared_broker):
    notes, file = own.write("notes.txt", "mine"), own.folder / "backup"
    assert "is not a backup" in refusal(own.hpod("broker", "restore", notes, code=2))
    assert "not replaced" in refusal(shared_broker.hpod("broker", "backup", notes, code=2))
    assert "cannot be written" in refusal(shared_broker.hpod("broker", "backup", own.folder / "no/b", code=1))
    assert "No broker has been started" in refusal(own.hpod("broker", "backup", file, code=3))
    shared_broker.hpod("broker", "backup", file)
    file.write_bytes(file.read_bytes()[:-1])
    assert "cut short" in refusal(own.hpod("broker", "restore", file, code=2))
    assert not own.home.exists()
