"""Whatever arrives and leaves, in whatever order, nothing is handed out twice."""

import math

from hypothesis import given, settings
from hypothesis import strategies as st

from hpod.devices.discovery import Use
from hpod.devices.placement import Refusal, place, process_count, why_never
from tests.devices.machines import GIB, ask, gpu, layout

RARELY = st.sampled_from([False] * 7 + [True])
KINDS = st.builds(
    ask,
    gpus=st.sampled_from([None, None, None, 0, 0.2, 0.3, 0.5, 1, 2, 3]),
    gpu_memory_bytes=st.sampled_from([None, None, 3 * GIB, 7 * GIB, 12 * GIB]),
    cpus=st.sampled_from([None, None, None, 0.5, 2]),
    distributed=RARELY,
    processes=st.sampled_from([None, 2]),
    learned=st.sampled_from([None, 2 * GIB, 6 * GIB, 30 * GIB]),
    alone=RARELY,
    solo=RARELY,
)


@st.composite
def layouts(draw):
    devices = [
        gpu(index, draw(st.sampled_from([8, 16, 24])), mig=draw(RARELY), exclusive=draw(RARELY))
        for index in range(draw(st.sampled_from([1, 2, 3, 4, 0])))
    ]
    shared = draw(st.booleans())
    workers = draw(st.none() | st.integers(1, 8 if shared or not devices else len(devices)))
    return layout(devices, workers=workers, shared=shared, cpu=draw(RARELY), cores=draw(st.integers(1, 8)))


def known_bytes(request):
    return request.resources.gpu_memory_bytes or request.learned_gpu_bytes or 0


def check_trial(where, placement):
    resources = placement.request.resources
    assert set(placement.devices) <= set(where.groups(resources)[placement.worker])
    assert len(set(placement.devices)) == len(placement.devices)
    assert resources.gpus is None or len(placement.devices) == math.ceil(resources.gpus)
    assert len(placement.devices) <= 1 or not any(device.is_mig for device in placement.devices)
    assert not placement.devices or process_count(placement, resources) <= len(placement.devices)
    assert 1 <= placement.threads <= where.machine.cores


def check_machine(where, held):
    assert sum(one.request.resources.cpus or 0 for one in held) <= where.machine.cores
    assert len(held) == 1 or not any(one.request.solo for one in held)
    assert len({(one.worker, where.workers or one.request.resources) for one in held}) == len(held)
    assert where.workers or sum(not one.devices and not one.request.resources.cpus for one in held) <= (
        where.machine.cores
    )


def check_device(where, device, requests, foreign_bytes):
    fractions = [request.resources.gpus for request in requests if 0 < (request.resources.gpus or 0) < 1]
    assert sum(fractions) <= 1 + 1e-6
    assert not (fractions and device.exclusive)
    declared = sum(request.resources.gpu_memory_bytes or 0 for request in requests)
    assert declared + foreign_bytes <= device.memory_bytes
    if len(requests) > 1:
        assert where.shared or len(fractions) == len(requests)
        assert not device.exclusive and not any(request.alone for request in requests)
        assert sum(map(known_bytes, requests)) + foreign_bytes <= device.memory_bytes


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(layouts(), st.lists(KINDS, min_size=1, max_size=4), st.booleans(), st.randoms(use_true_random=True))
def test_placement_never_over_commits(where, kinds, driver_knows_owners, random):
    foreign = {device: random.choice([0, 0, 2, 6]) * GIB for device in where.devices}
    held = []
    for _ in range(40):
        if held and random.random() < 0.3:
            held.pop(random.randrange(len(held)))
        use = {}
        for device in where.devices:
            # At any moment a trial has allocated none, some or all of its memory.
            sizes = [known_bytes(one.request) for one in held if device in one.devices]
            own = sum(size * random.randrange(3) // 2 for size in sizes)
            use[device.label] = Use(foreign[device] + own, own_bytes=own if driver_knows_owners else 0)
        request = random.choice(kinds)
        answer = place(where, held, request, use)
        if isinstance(answer, Refusal):
            assert answer.for_now == (why_never(where, request.resources) is None)
            continue
        held.append(answer)
        check_trial(where, answer)
        check_machine(where, held)
        for device in answer.devices:
            check_device(
                where, device, [one.request for one in held if device in one.devices], foreign[device]
            )


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(layouts(), KINDS)
def test_whatever_can_ever_fit_fits_an_idle_machine(where, request_):
    answer = place(where, [], request_, {device.label: Use(0) for device in where.devices})
    assert isinstance(answer, Refusal) == (where.groups(request_.resources) == [])
