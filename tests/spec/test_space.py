import itertools
import random

import pytest

from hpod.model.errors import InputError
from hpod.spec.space import Space

OPTIMIZER = {
    "opt": {"momentum": {"prior": [0.0, 0.9], "when": 'opt.name == "sgd"'}, "name": ["adam", "sgd"]},
    "width": "uniform(1, 4, discrete=True)",
}


def test_a_parameter_exists_only_when_its_condition_holds():
    space = Space.from_dict(OPTIMIZER)
    assert space.names == ("opt.name", "opt.momentum", "width")
    assert space.from_unit([0, 1, 1]) == {"opt.name": "adam", "width": 4}
    assert space.from_unit([1, 1, 0]) == {"opt.name": "sgd", "opt.momentum": 0.9, "width": 1}
    assert Space.from_dict(space.to_dict()) == space


def test_points_that_differ_in_an_inactive_parameter_are_one():
    space = Space.from_dict(OPTIMIZER)
    adam = {"opt.name": "adam", "width": 1}
    assert space.key(adam) == space.key(adam | {"opt.momentum": 0.9, "other": 1})
    assert space.key(adam) != space.key(adam | {"width": True})
    assert space.contains(adam)
    assert not space.contains(adam | {"opt.momentum": 0.9})
    assert not space.contains(adam | {"opt.name": "sgd"})
    assert space.size == len({space.key(point) for point in space.points()}) == 12


@pytest.mark.parametrize("seed", range(25))
def test_counting_agrees_with_brute_force(seed):
    rng = random.Random(seed)
    written = {"p0": "grid([0, 1, 2])"}
    for index in range(1, 5):
        tests = [f"p{rng.randrange(index)} {rng.choice(['==', '!=', '>'])} {rng.randrange(2)}" for _ in "ab"]
        when = {"when": rng.choice([tests[0], " or ".join(tests), " and ".join(tests)])}
        written[f"p{index}"] = {"prior": "grid([0, 1, 2])", **(when if rng.random() < 0.7 else {})}
    space = Space.from_dict(dict(rng.sample(list(written.items()), 5)))
    expected = {space.key(space.from_unit(units)) for units in itertools.product([0, 0.5, 1], repeat=5)}
    points = list(space.points())
    assert space.size == space.grid_size == len(points) == len(expected)
    assert {space.key(point) for point in points} == expected
    assert all(map(space.contains, points))


def test_a_huge_space_is_counted_without_being_built():
    flags = {f"use{index}": {"prior": [False, True], "when": "deep"} for index in range(40)}
    sizes = {f"n{index}": {"prior": "uniform(1, 9, step=1)", "when": f"use{index}"} for index in range(40)}
    space = Space.from_dict({"deep": [False, True], **flags, **sizes})
    assert space.size == 1 + 10**40
    assert next(space.points()) == {"deep": False}
    assert space.point(10**40)["n39"] == 9


def test_a_space_too_tangled_to_count_is_taken_as_endless():
    space = Space.from_dict({"a": "uniform(1, 1e9, discrete=True)", "b": {"prior": [1, 2], "when": "a > 5"}})
    assert (space.finite, space.size) == (False, None)


def test_a_grid_is_swept_again_with_fresh_draws():
    space = Space.from_dict({"a": "grid([1, 2])", "lr": "uniform(0, 1)", "b": "grid([x, y])"})
    rng = random.Random(0)
    points = [space.grid_point(index, rng) for index in range(8)]
    assert [(point["a"], point["b"]) for point in points] == [(1, "x"), (1, "y"), (2, "x"), (2, "y")] * 2
    assert len({point["lr"] for point in points}) == 8
    assert (space.grid_size, space.size) == (4, None)


def test_a_grid_axis_may_hang_on_a_draw():
    space = Space.from_dict({"x": "uniform(0, 1)", "a": {"prior": "grid([1, 2])", "when": "x > 0.5"}})
    points = [space.grid_point(index, random.Random(index)) for index in range(20)]
    assert space.grid_size == 2
    assert all(map(space.contains, points))
    assert {point.get("a") for point in points} == {None, 1, 2}


def test_conditions_on_constants_and_groups():
    written = {
        "a": [1, 2],
        "sgd": {"when": "tune", "lr": "uniform(0, 1)", "m": {"prior": [1], "when": "a > 1"}},
    }
    assert list(Space.from_dict(written, {"tune": False}).points()) == [{"a": 1}, {"a": 2}]
    assert Space.from_dict(written, {"tune": True}).from_unit([1, 1, 1]) == {"a": 2, "sgd.lr": 1, "sgd.m": 1}


def test_an_empty_space_is_one_point():
    assert (Space().size, list(Space().points()), Space().grid_size) == (1, [{}], None)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"a": {"prior": [1], "when": "b"}, "b": {"prior": [1], "when": "a"}}, "cycle: a -> b -> a"),
        ({"width": [1], "a": {"prior": [1], "when": "widht > 1"}}, "space.a.when: .*Did you mean width"),
        ({"o": ["sgd"], "a": {"prior": [1], "when": "o == sgd"}}, "quote it"),
        ({"a.b": [1], "a": {"b": [2]}}, "given twice"),
        ({"a": {"when": "true"}}, "has no prior"),
        ({"a": {"prior": [1], "wen": "true"}}, "Did you mean when"),
        ({"when": [1]}, "reserved"),
        ({"a..b": [1]}, "not a name"),
        ({f"p{index}": [1] for index in range(1001)}, "the limit is 1000"),
    ],
)
def test_mistakes_are_named(written, message):
    with pytest.raises(InputError, match=message):
        Space.from_dict(written)
