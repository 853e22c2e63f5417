from dataclasses import replace

import pytest

from hpod.devices.groups import TooFewDevicesError
from hpod.devices.placement import Layout, Refusal, place, why_never
from hpod.model.errors import InputError
from hpod.model.resources import Resources
from tests.devices.machines import GIB, ask, gpu, layout, names

pytestmark = pytest.mark.filterwarnings("error::hpod.model.errors.HpodWarning")

MIG = [gpu(label, mig=True) for label in "ab"]


@pytest.mark.parametrize(
    ("where", "resources", "groups"),
    [
        (layout(4), {}, "0 1 2 3"),
        (layout(2, shared=True), {}, "01 01 01 01"),
        (layout(0, cores=4), {}, "- - - -"),
        (layout(2, cpu=True, cores=3), {}, "- - -"),
        (layout(4, workers=2), {}, "01 23"),
        (layout(4, workers=3), {}, "0 1 2"),
        (layout(4, workers=2), {"gpus": 0.3}, "01 23"),
        (layout(5), {"gpus": 2}, "01 23"),
        (layout(3), {"gpus": 2}, "01"),
        (layout(2), {"gpus": 0.3}, "0 0 0 1 1 1"),
        (layout(2, cores=3), {"gpus": 0}, "- - -"),
        (layout(0), {"cpus": 3}, "- -"),
        (layout(0, cores=1), {"cpus": 0.5}, "- -"),
        (layout(4), {"distributed": True, "processes": 2}, "01 23"),
        (layout([gpu(0, 8), gpu(1, 24)]), {"gpu_memory_bytes": 12 * GIB}, "1"),
        (layout([gpu(0), *MIG, gpu(1)]), {"gpus": 2}, "01"),
        (layout([gpu(0, exclusive=True), gpu(1)]), {"gpus": 0.5}, "1 1"),
    ],
)
def test_groups(where, resources, groups):
    assert names(where.groups(Resources(**resources))) == groups
    assert why_never(where, Resources(**resources)) is None


@pytest.mark.parametrize(
    ("where", "resources", "reason"),
    [
        (
            layout(4, workers=4),
            {"gpus": 2},
            "needs 2 GPUs, but its 4 fixed workers have 1 each; start it without --workers",
        ),
        (layout(2), {"gpus": 4}, "needs 4 GPUs, but it has 2"),
        (layout(2, shared=True), {"gpus": 3}, "needs 3 GPUs, but it has 2"),
        (layout(0), {"gpus": 1}, "needs 1 GPU, but it has none"),
        (layout(2, cpu=True), {"gpus": 0.5}, "needs 0.5 of a GPU, but it was started with --cpu"),
        (layout(0, cores=4), {"cpus": 6}, "needs 6 cores, but it has 4"),
        (layout(1), {"gpu_memory_bytes": 40 * GIB}, "40 GiB of memory, but its GPUs have 24 GiB"),
        (layout([gpu(0, exclusive=True)]), {"gpus": 0.5}, "exclusive-process mode"),
        (layout(MIG), {"gpus": 2}, "MIG instances cannot be combined"),
        (layout(4), {"gpus": 1, "distributed": True, "processes": 2}, "no two can share a GPU"),
        (layout(4), {"gpus": 0.5, "distributed": True, "processes": 2}, "no two can share a GPU"),
        (layout(1, shared=True), {"distributed": True, "processes": 2}, "set gpus to 0"),
        (layout([gpu(0, 8), gpu(1, 8), gpu(2)], workers=2), {"gpu_memory_bytes": 12 * GIB}, "--workers"),
    ],
)
def test_a_request_that_never_fits_says_why(where, resources, reason):
    request = ask(**resources)
    said = why_never(where, request.resources)
    assert reason in said
    assert where.groups(request.resources) == []
    assert place(where, [], request) == Refusal(said, for_now=False)


def test_options_are_checked_on_construction():
    with pytest.raises(TooFewDevicesError):
        layout(4, workers=5)
    with pytest.raises(InputError):
        layout(4, workers=0)


@pytest.mark.parametrize(
    ("where", "warning"),
    [
        (layout(4, workers=3), "device 3 will stay unused"),
        (layout(0), "trials will run on the CPU"),
        (layout([gpu(0, exclusive=True)], shared=True), "exclusive-process"),
        (layout(MIG, workers=1), "MIG instances cannot be combined"),
        (Layout(replace(layout(1).machine, warnings=("GPU 1 is left out",))), "GPU 1 is left out"),
    ],
)
def test_warnings(where, warning):
    (said,) = where.warnings
    assert warning in said


@pytest.mark.parametrize(
    "where", [layout(4), layout(MIG), layout(0, cpu=True), layout(1, workers=3, shared=True)]
)
def test_no_needless_warning(where):
    assert where.warnings == ()
