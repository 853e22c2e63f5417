"""Whether code has read its restored checkpoint."""

import mmap
import os
import threading

import pytest

from hpod.runtime.checkpoint import read_watch, state
from hpod.runtime.job import Folders


@pytest.fixture
def restored(tmp_path):
    folders = Folders(tmp_path)
    (folders.checkpoint / ".hpod").mkdir(parents=True)
    for name in ("model.pt", "config.json"):
        (folders.checkpoint / name).write_text("old")
    state.set_apart(folders)
    return folders.checkpoint, read_watch.watch(folders)


def test_a_file_that_is_loaded_and_then_saved_again_was_read(restored):
    folder, watch = restored
    (folder / "model.pt").write_text((folder / "model.pt").read_text())
    assert read_watch.was_read(watch)


def test_so_was_one_that_is_mapped_into_memory(restored):
    folder, watch = restored
    with (folder / "model.pt").open() as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ):
        assert read_watch.was_read(watch)


def test_settings_and_the_programs_own_new_file_do_not_count(restored):
    folder, watch = restored
    (folder / "model.pt").write_text((folder / "config.json").read_text())
    (folder / "model.pt").read_text()
    assert not read_watch.was_read(watch)


def test_nor_does_a_file_that_is_just_being_opened_for_a_save(restored):
    folder, watch = restored
    descriptor = os.open(folder / "model.pt", os.O_WRONLY)
    saving = threading.Timer(0.01, os.write, [descriptor, b"new"])
    saving.start()
    assert not read_watch.was_read(watch)
    saving.join()
    os.close(descriptor)
