import pytest

from hpod.devices.groups import TooFewDevicesError, make_device_groups
from hpod.model.errors import HpodError, HpodWarning, InputError

pytestmark = pytest.mark.filterwarnings("error::hpod.model.errors.HpodWarning")


def test_devices_are_split_evenly_and_in_order():
    assert make_device_groups(2, [0, 1, 2, 3], False, False) == [[0, 1], [2, 3]]


def test_a_leftover_device_is_named():
    with pytest.warns(HpodWarning, match="device 3 will stay unused"):
        assert make_device_groups(3, [0, 1, 2, 3], False, False) == [[0], [1], [2]]


def test_sharing_gives_each_worker_its_own_list_of_every_device():
    devices = [0, 1, 2, 3]
    first, second = make_device_groups(2, devices, True, False)
    assert first == second == devices
    first.clear()
    assert second == devices == [0, 1, 2, 3]


def test_too_few_devices_gives_both_counts_and_both_ways_out():
    with pytest.raises(TooFewDevicesError, match=r"5 workers.*4 devices.*--device-sharing.*--cpu") as caught:
        make_device_groups(5, [0, 1, 2, 3], False, False)
    assert isinstance(caught.value, RuntimeError) and isinstance(caught.value, HpodError)


@pytest.mark.parametrize("shared", [False, True])
def test_no_devices_falls_back_to_the_cpu(shared):
    with pytest.warns(HpodWarning, match="CPU"):
        assert make_device_groups(2, [], shared, False) == [[], []]


@pytest.mark.parametrize("shared", [False, True])
def test_cpu_mode_hands_out_nothing(shared):
    assert make_device_groups(2, [2, 3], shared, True) == [[], []]


@pytest.mark.parametrize(
    ("workers", "devices", "message"),
    [(0, [0], "at least 1"), (-1, [], "at least 1"), (1, [0, 1, 0], "twice")],
)
def test_bad_input(workers, devices, message):
    with pytest.raises(InputError, match=message):
        make_device_groups(workers, devices, False, False)
