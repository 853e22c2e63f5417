import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpod import make_device_groups


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.integers(1, 12), st.lists(st.integers(0, 20), unique=True, max_size=12), st.booleans(), st.booleans()
)
def test_every_worker_gets_an_equal_group_of_the_given_devices(workers, devices, shared, cpu):
    if devices and not shared and not cpu and workers > len(devices):
        with pytest.raises(RuntimeError):
            make_device_groups(workers, devices, shared, cpu)
        return
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", ResourceWarning)
        groups = make_device_groups(workers, devices, shared, cpu)
    assert len({id(each) for each in groups}) == workers
    if cpu or shared:
        assert groups == [[] if cpu else devices] * workers
    else:
        used = [device for each in groups for device in each]
        assert {len(each) for each in groups} == {len(devices) // workers}
        assert used == devices[: len(used)]
        assert bool(warned) == (used != devices or not devices)
