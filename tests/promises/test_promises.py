"""What is released keeps working. Lines may be added to surface.txt, and never taken out."""

import json
import tarfile
from pathlib import Path

import pytest

import hpod
from hpod.results.layout import FORMAT
from hpod.runtime.checkpoint import portable
from hpod.store.schema import FORMAT_VERSION
from tests.job import Job
from tests.promises.surface import surface

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
PROMISED = set((HERE / "surface.txt").read_text().splitlines())
FORMATS = sorted(HERE.glob("format-*"))


def test_the_surface_is_exactly_what_is_promised():
    promised, today = {each for each in PROMISED if not each.startswith("json ")}, surface()
    assert not promised - today, "these promises are broken"
    assert not today - promised, "promise these in surface.txt, or make them private"


def keys_of(value, prefix):
    if isinstance(value, list):
        return {key for each in value for key in keys_of(each, prefix)}
    users = ("params", "config", "last", "min", "max", "scores", "metrics")
    if not isinstance(value, dict) or prefix.rpartition(".")[2] in users:
        return set()
    return {
        key
        for name, each in value.items()
        for key in (f"{prefix}.{name}", *keys_of(each, f"{prefix}.{name}"))
    }


def json_keys(box):
    job = Job(box, "def train(config, trial):\n    trial.report(loss=1)\n    gate()").submit()
    job.worker("--devices", "0")
    job.await_record(lambda trial: trial.progress.step)
    commands = [["broker", "status"], ["worker", "--dry-run"], ["show", job.name, 0]]
    commands += [[each, job.name] for each in ("status", "trials", "best")]
    found = {key for each in commands for key in keys_of(box.json(*each), f"json {each[0]}")}
    job.open_gate()
    job.wait()
    return found


def test_the_json_keys_are_there(box):
    assert not {each for each in PROMISED if each.startswith("json ")} - json_keys(box)


def holds(actual, expected):
    """Whether `actual` has all that `expected` has. A later version may add keys."""
    if isinstance(expected, dict):
        return all(key in actual and holds(actual[key], each) for key, each in expected.items())
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(map(holds, actual, expected))
    return actual == expected or (expected is None and actual != actual)  # JSON has null for NaN


def test_todays_formats_have_a_fixture():
    assert HERE / f"format-{max(FORMAT_VERSION, FORMAT)}" in FORMATS


@pytest.mark.parametrize("folder", FORMATS, ids=lambda each: each.name)
def test_a_released_backup_opens_whole_and_its_paused_trial_resumes(own, folder):
    own.hpod("broker", "restore", folder / "backup", timeout=900)
    for number, expected in enumerate(json.loads((folder / "trials.json").read_text())):
        assert holds(own.json("show", "kept", number), expected)
    assert own.hpod("logs", "kept", 0).stdout == "trial 0\n"
    own.hpod("best", "kept", "--checkpoint", "best")
    assert portable.read(own.project / "best/state.msgpack") == {"steps": [1, 2, 3]}

    own.start("worker", "--cpu", "--workers", 1)
    own.hpod("resume", "kept")
    own.hpod("wait", "kept", "--timeout", 120)
    resumed = own.json("show", "kept", 2)
    assert (resumed["attempts"][-1]["from_step"], resumed["last"]["seen"]) == (1, [1, 2, 3])


@pytest.mark.parametrize("folder", FORMATS, ids=lambda each: each.name)
def test_a_released_export_opens_whole(tmp_path, folder):
    with tarfile.open(folder / "export.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    results = hpod.load(tmp_path / "export")
    read = [each.to_dict() | {"history": each.history()} for each in results.trials]
    expected = json.loads((folder / "trials.json").read_text())
    assert holds(read, [{key: each[key] for key in each if key != "superseded"} for each in expected])
    assert portable.read(results.best.checkpoint() / "state.msgpack") == {"steps": [1, 2, 3]}
    assert (results.best.files() / "note.txt").read_text() == "kept"
