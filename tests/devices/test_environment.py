from dataclasses import replace

from hpod.devices.environment import thread_environment, visibility
from hpod.devices.placement import place
from tests.devices.machines import ask, fill, layout


def test_a_trial_sees_the_pins_of_its_own_devices():
    where = layout(4)
    assert [visibility(where.machine, one.devices) for one in fill(where, ask(gpus=2))[0]] == [
        {"CUDA_VISIBLE_DEVICES": "GPU-0,GPU-1"},
        {"CUDA_VISIBLE_DEVICES": "GPU-2,GPU-3"},
    ]


def test_a_trial_with_no_device_sees_none_of_either_make():
    where = layout(4, cpu=True)
    variables = visibility(where.machine, place(where, [], ask()).devices)
    assert variables == {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}


def test_rocm_is_pinned_through_hip_and_the_outer_mask_is_left_alone():
    where = layout(2)
    variables = visibility(replace(where.machine, backend="rocm"), place(where, [], ask()).devices)
    assert variables == {"CUDA_VISIBLE_DEVICES": "GPU-0", "HIP_VISIBLE_DEVICES": "GPU-0"}


def test_every_library_gets_the_share():
    variables = thread_environment(3, {"MKL_NUM_THREADS": ""})
    assert {"OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"} <= set(variables)
    assert set(variables.values()) == {"3"}


def test_the_users_own_setting_wins():
    variables = thread_environment(3, {"MKL_NUM_THREADS": "5"})
    assert (variables["MKL_NUM_THREADS"], variables["OMP_NUM_THREADS"]) == ("5", "3")


def test_the_users_openmp_setting_is_not_undercut():
    assert set(thread_environment(1, {"OMP_NUM_THREADS": "8"}).values()) == {"8"}
    nested = thread_environment(1, {"OMP_NUM_THREADS": "4,2"})
    assert (nested["OMP_NUM_THREADS"], nested["MKL_NUM_THREADS"]) == ("4,2", "4")
