import pytest

from hpod.devices.discovery import Use
from hpod.devices.placement import Placement, place, process_count
from tests.devices.machines import GIB, ask, fill, gpu, layout, names

MIG = [gpu(label, mig=True) for label in "ab"]


@pytest.mark.parametrize(
    ("where", "request_", "placed"),
    [
        (layout(4, cores=1), ask(), "0 1 2 3"),
        (layout(4), ask(gpus=2), "01 23"),
        (layout(4, workers=2), ask(), "01 23"),
        (layout(4, workers=2), ask(gpus=1), "0 2"),
        (layout(2), ask(gpus=0.3), "0 1 0 1 0 1"),
        (layout(2, shared=True), ask(gpus=0.3), "0 1 0 1 0 1"),
        (layout(1, shared=True, workers=8), ask(gpus=0.3), "0 0 0"),
        (layout(1), ask(gpus=0.1), " ".join("0" * 10)),
        (layout(2, shared=True), ask(), "0 1 0 1"),
        (layout(2, shared=True, workers=5), ask(), "0 1 0 1 0"),
        (layout(4, shared=True), ask(gpus=2), "01 23 01 23"),
        (layout([gpu(0, exclusive=True), gpu(1)], shared=True), ask(), "0 1 1"),
        (layout(MIG, workers=1), ask(), "a"),
        (layout(2, cores=3), ask(gpus=0), "- - -"),
        (layout(4, cores=8), ask(cpus=4), "0 1"),
        (layout(0, cores=2, workers=3), ask(), "- - -"),
        (layout(0, cores=4, workers=3), ask(cpus=2), "- -"),
        (layout(2, shared=True), ask(alone=True), "0 1"),
        (layout(2), ask(solo=True), "0"),
    ],
)
def test_what_fits_at_once(where, request_, placed):
    held, refusal = fill(where, request_)
    assert names(held) == placed
    assert len({one.worker for one in held}) == len(held)
    assert refusal.for_now


def test_a_freed_worker_and_device_are_used_again():
    held, _ = fill(layout(4), ask())
    freed = held.pop(2)
    assert place(layout(4), held, ask()) == freed


def test_experiments_share_one_ledger():
    where = layout(4)
    held = [place(where, [], ask())]
    held += fill(where, ask(gpus=2), held)[0]
    held += fill(where, ask(gpus=0.6), held)[0]
    held += fill(where, ask(gpus=0.2), held)[0]
    assert names(held) == "0 23 1 1 1"
    assert place(where, held, ask(gpus=1)).reason == "needs 1 GPU, but other trials hold its devices"
    assert isinstance(place(where, held, ask(gpus=0)), Placement)


def test_fixed_workers_bound_all_experiments_together():
    where = layout(2, workers=2, shared=True)
    added, refusal = fill(where, ask(gpus=0), [place(where, [], ask())])
    assert [one.worker for one in added] == [1]
    assert "free worker" in refusal.reason


def test_cores_are_counted_across_experiments():
    where = layout(0, cores=4)
    added, refusal = fill(where, ask(), [place(where, [], ask(cpus=3))])
    assert len(added) == 1
    assert refusal.reason == "needs 1 core, but it has 0 of 4 free"


def test_a_trial_that_must_be_alone_neither_joins_nor_is_joined():
    where = layout(2, shared=True)
    held = [place(where, [], ask())]
    held.append(place(where, held, ask(alone=True)))
    assert "to itself" in place(where, held, ask(alone=True)).reason
    assert names(held + fill(where, ask(), held)[0]) == "0 1 0"


def test_a_solo_trial_neither_joins_nor_is_joined():
    where = layout(2)
    assert "machine to itself" in place(where, [place(where, [], ask(gpus=0))], ask(solo=True)).reason
    assert "machine to itself" in place(where, [place(where, [], ask(solo=True))], ask(gpus=0)).reason


@pytest.mark.parametrize(
    ("where", "request_", "threads"),
    [
        (layout(2, cores=8), ask(), 4),
        (layout(2, cores=8, shared=True, workers=4), ask(), 2),
        (layout(2, cores=32, shared=True), ask(), 2),
        (layout(4, cores=8), ask(gpus=2), 4),
        (layout(4, cores=2), ask(), 1),
        (layout(0, cores=4), ask(), 1),
        (layout(0, cores=4, workers=2), ask(), 2),
        (layout(1, cores=8), ask(cpus=3), 3),
        (layout(0, cores=8), ask(cpus=0.5), 1),
    ],
)
def test_threads_are_the_trials_share_of_the_cores(where, request_, threads):
    assert place(where, [], request_).threads == threads


@pytest.mark.parametrize(
    ("where", "request_", "placed", "processes"),
    [
        (layout(4), ask(gpus=2), "01 23", 1),
        (layout(4), ask(gpus=2, distributed=True), "01 23", 2),
        (layout(4, workers=2), ask(distributed=True), "01 23", 2),
        (layout(3, shared=True), ask(distributed=True), "012 012", 3),
        (layout(4), ask(distributed=True, processes=3), "012", 3),
        (layout(0, cores=4), ask(distributed=True, processes=2), "- -", 2),
        (layout(0, cores=2), ask(distributed=True, processes=4), "-", 4),
        (layout(1, cores=2), ask(gpus=0, distributed=True, processes=2), "-", 2),
        (layout(0, cores=1), ask(distributed=True), "-", 1),
    ],
)
def test_distributed_trials(where, request_, placed, processes):
    held, _ = fill(where, request_)
    assert names(held) == placed
    assert {process_count(one, request_.resources) for one in held} == {processes}


CROWD = layout(1, workers=10, shared=True)


def using(gib, own=0):
    return {"0": Use(int(gib * GIB), own_bytes=own * GIB)}


def test_memory_that_is_reserved_but_not_yet_allocated_counts():
    held, refusal = fill(CROWD, ask(gpu_memory_bytes=6 * GIB), use=using(10))
    assert len(held) == 2
    assert refusal.reason == "needs 6 GiB of GPU memory, but it has only 2 GiB free"


@pytest.mark.parametrize("own", [0, 18])
def test_memory_that_has_been_allocated_is_not_counted_twice(own):
    request = ask(gpu_memory_bytes=6 * GIB)
    held = fill(CROWD, request, use=using(0))[0][:3]
    assert len(fill(CROWD, request, held, using(18, own))[0]) == 1


def test_other_peoples_memory_is_remembered_after_the_trial_that_saw_it():
    request = ask(gpu_memory_bytes=6 * GIB)
    _, second = fill(CROWD, request, use=using(10))[0]
    assert len(fill(CROWD, request, [second], using(10))[0]) == 1


def test_other_peoples_memory_is_followed_as_it_comes_and_goes():
    request = ask(gpu_memory_bytes=6 * GIB)
    assert len(fill(CROWD, request, [place(CROWD, [], request, using(0))], using(16))[0]) == 1
    assert len(fill(CROWD, request, [place(CROWD, [], request, using(16))], using(6, own=6))[0]) == 3


def test_a_trial_of_unknown_size_counts_for_what_it_uses_and_is_then_forgotten():
    request = ask(gpu_memory_bytes=6 * GIB)
    added, _ = fill(CROWD, request, [place(CROWD, [], ask(), using(0))], using(10))
    assert len(added) == 2
    assert len(fill(CROWD, request, added, using(12))[0]) == 2


def test_learned_memory_gets_a_margin_and_yields_to_a_declaration():
    held, refusal = fill(CROWD, ask(learned=6 * GIB), use=using(0))
    assert len(held) == 3
    assert refusal.reason.startswith("needs about 7.7 GiB")
    assert len(fill(CROWD, ask(learned=6 * GIB, gpu_memory_bytes=4 * GIB), use=using(0))[0]) == 6


@pytest.mark.parametrize(("learned", "used", "placed"), [(23, 0.5, 1), (80, 0.5, 1), (19, 4, 1), (19, 12, 0)])
def test_learned_memory_waits_only_for_a_device_that_is_really_busy(learned, used, placed):
    assert len(fill(CROWD, ask(learned=learned * GIB), use=using(used))[0]) == placed


def test_a_device_that_other_people_use_is_chosen_last_and_a_full_one_never():
    assert names(fill(layout(2), ask(), use=using(10))[0]) == "1 0"
    assert names(fill(layout(2), ask(), use=using(23.9))[0]) == "1"
