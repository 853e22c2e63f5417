from hpod.devices.machine import Use
from hpod.devices.placement import Placement, place
from hpod.devices.room import use_without, ways_to_make_room
from tests.devices.machines import GIB, ask, fill, layout


def ways(where, held, request, priorities=None, use=None):
    """The trials are named by their indexes in `held`."""

    def fits_without(leaving):
        staying = [each for index, each in enumerate(held) if index not in leaving]
        expected = use_without(use or {}, staying, [held[index] for index in leaving])
        return isinstance(place(where, staying, request, expected), Placement)

    return ways_to_make_room(
        dict(enumerate(priorities or [0] * len(held))), lambda i: held[i].share, fits_without
    )


def test_any_one_of_the_lowest_will_do():
    where = layout(3)
    assert ways(where, fill(where, ask())[0], ask(), priorities=[1, 0, 0]) == [{1}, {2}]


def test_a_large_trial_takes_as_many_as_it_needs_and_spares_the_highest():
    where = layout(4)
    (leaving,) = ways(where, fill(where, ask())[0], ask(gpus=4), priorities=[2, 0, 1, 0])
    assert leaving == {0, 1, 2, 3}
    halves = fill(layout(2), ask(gpus=0.5))[0]
    (leaving,) = ways(layout(2), halves, ask(gpus=1), priorities=[0, 0, 0, 1])
    assert len(leaving) == 2 and 3 not in leaving and len({halves[each].devices for each in leaving}) == 1


def test_one_whole_device_goes_before_two_halves():
    where = layout(2)
    whole = place(where, [], ask(gpus=1))
    assert ways(where, [whole, *fill(where, ask(gpus=0.5), [whole])[0]], ask(gpus=1)) == [{0}]


def test_nobody_leaves_for_memory_that_other_people_hold():
    where = layout(1)
    held = [place(where, [], ask(), {"0": Use(12 * GIB)})]
    use = {"0": Use(22 * GIB)}
    assert ways(where, held, ask(gpu_memory_bytes=11 * GIB), use=use) == [{0}]
    assert ways(where, held, ask(gpu_memory_bytes=13 * GIB), use=use) == []
