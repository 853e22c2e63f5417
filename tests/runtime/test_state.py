import collections
import pickle
import random

import numpy
import pytest

import hpod
from hpod.model.progress import Progress, Scoring
from hpod.runtime.checkpoint import memory_copy, portable, state
from hpod.runtime.job import Folders, Job

PLAIN = {
    "numbers": [1, 2**100, 0.5, None, True],
    "tuple": (1, (2, 3)),
    (1, 2): {3},
    7: collections.Counter(a=2),
    "recent": collections.deque([1, 2], 5),
    "nested": {"__hpod__": "array"},
    "bytes": b"ab",
}


def resumed(tmp_path, before, after, inherited=False):
    """Save the objects `before`, and restore that checkpoint into `after`."""
    first = state.State(Job(Scoring(()), folder=str(tmp_path / "first")), pytest.fail)
    first.track(before, "cpu")
    folders = Folders(tmp_path / "second")
    first.save(folders.checkpoint)
    state.set_apart(folders)
    job = Job(Scoring(()), folder=str(folders.root), progress=Progress(step=1), inherited=inherited)
    state.State(job, pytest.fail).track(after, "cpu")


def test_plain_data_and_arrays_keep_their_types(tmp_path):
    array = numpy.arange(6, dtype="float32").reshape(2, 3)
    file = portable.write(PLAIN | {"array": array, "empty": array[:0]}, tmp_path, "state")
    read = portable.read(tmp_path / file)
    assert file == "state.msgpack"
    assert (read.pop("empty").shape, read["array"].dtype) == ((0, 3), array.dtype)
    assert (read.pop("array") == array).all()
    assert repr(read) == repr(PLAIN)


@pytest.mark.slow
def test_state_with_tensors_loads_with_weights_only(tmp_path):
    import torch

    mixed = {"plain": PLAIN, "tensor": torch.ones(2), "best": numpy.float64(0.5), "array": numpy.arange(3)}
    path = tmp_path / portable.write(mixed, tmp_path, "state")
    assert torch.load(path, weights_only=True)["tensor"].tolist() == [1, 1]
    read = portable.read(path)
    assert (read["best"], read["array"].tolist()) == (0.5, [0, 1, 2])
    assert read["plain"] == PLAIN

    torch.save({"object": random.Random()}, path)
    with pytest.raises(pickle.UnpicklingError):
        portable.read(path)


def test_what_could_run_code_is_refused_by_its_place(tmp_path):
    with pytest.raises(hpod.HpodError, match=r"state\['hooks'\]\[...\] is a builtin_function"):
        portable.write({"hooks": [print]}, tmp_path, "state")


def test_dicts_and_generators_are_restored_in_place(tmp_path):
    before = {"counts": {"a": 1}, "python": random.Random(1), "numpy": numpy.random.default_rng(1)}
    after = {"counts": {"b": 2}, "python": random.Random(2), "numpy": numpy.random.default_rng(2)}
    resumed(tmp_path, before, after)
    assert after["counts"] == {"a": 1}
    assert all(after[name].random() == before[name].random() for name in ("python", "numpy"))


def test_an_adapter_teaches_track_a_type_and_a_second_one_warns(tmp_path):
    class Bag(list):
        pass

    with pytest.raises(hpod.HpodError, match="register_state_adapter"):
        resumed(tmp_path, {"bag": Bag()}, {})
    hpod.register_state_adapter(Bag, list, Bag.extend)
    with pytest.warns(hpod.HpodWarning, match="override=True"):
        hpod.register_state_adapter(Bag, list, lambda bag, saved: None)
    resumed(tmp_path, {"bag": Bag([1, 2])}, {"bag": (bag := Bag())})
    assert bag == [1, 2]


@pytest.mark.slow
def test_an_inherited_optimiser_keeps_its_own_rate_and_the_schedules_place(tmp_path):
    import torch

    def build(rate):
        optimizer = torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], lr=rate, momentum=rate)
        return {
            "optimizer": optimizer,
            "schedule": torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: 0.5**n),
        }

    parent, child = build(0.1), build(0.4)
    for each in parent.values():
        each.step()
    resumed(tmp_path, parent, child, inherited=True)
    group = child["optimizer"].param_groups[0]
    assert (group["lr"], group["momentum"]) == (pytest.approx(0.2), 0.4)
    for each in child.values():
        each.step()
    assert group["lr"] == pytest.approx(0.1)


@pytest.mark.slow
def test_a_copy_in_memory_is_written_as_the_state_would_have_been(tmp_path):
    import torch

    model = torch.nn.Sequential(torch.nn.Linear(1024, 1024), torch.nn.Linear(1024, 1024))
    model[1].weight = model[0].weight
    odd = {
        "half": torch.rand(3, 2, dtype=torch.bfloat16).t(),
        "scalar": torch.tensor(1),
        "array": numpy.arange(3),
        "plain": PLAIN,
    }
    buffers = memory_copy.Buffers()
    for _ in range(2):  # the second goes into the memory of the first
        states = {"model": model.state_dict(), "odd": odd}
        expected = {
            name: portable.read(tmp_path / portable.write(states[name], tmp_path, name)) for name in states
        }
        copies = buffers.copy(states)
        for each in (*states["model"].values(), odd["half"], odd["scalar"], odd["array"]):
            each += 1
        found = {
            name: portable.read(tmp_path / portable.write(portable.unmapped(copy), tmp_path, name))
            for name, copy in copies.items()
        }
        torch.testing.assert_close(found["model"], expected["model"], rtol=0, atol=0)
        assert found["model"]["0.weight"].data_ptr() == found["model"]["1.weight"].data_ptr()
        assert repr(found["odd"]) == repr(expected["odd"])
    assert not memory_copy.survey({"sparse": torch.eye(2).to_sparse()}, set()).fits_memory
