import math
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpod.model import codec
from hpod.model.messages import KINDS, Reported
from hpod.model.names import flatten, nest
from hpod.model.trial import Attempt, Trial

SEEDED = settings(derandomize=True, database=None, deadline=None)
TEXT = st.text(st.characters(exclude_categories=()))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**80), 2**80) | st.floats() | TEXT | st.binary(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXT | st.integers(-9, 9), inner, max_size=4),
    max_leaves=12,
)


@SEEDED
@given(st.dictionaries(TEXT, VALUES, max_size=4))
def test_any_metrics_come_back_as_they_were(metrics):
    report = Reported(1.5, 2, 3, metrics)
    assert repr(codec.decode(Reported, codec.pack(report))) == repr(report)
    assert repr(codec.decode_trusted(Reported, codec.pack(report))) == repr(report)


@pytest.mark.parametrize("value", [(1, [2, (3,)]), {(1, 2): range(3)}, Path("a"), -(2**70), "\udc80", b"x"])
@pytest.mark.parametrize("seed", [1, 2**70])
def test_a_trusted_trial_comes_back_as_it_was(value, seed):
    attempt = Attempt(1, "s", "w", "h", ("0",), None, 1.0, 0)
    trial = Trial(0, 0, {"x": value}, seed, attempts=[attempt], rungs={1: math.inf})
    assert repr(codec.decode_trusted(Trial, codec.pack(trial))) == repr(trial)
    with pytest.raises(codec.MalformedError):
        codec.decode_trusted(Trial, codec.pack(trial)[:-1])


@SEEDED
@given(
    st.sampled_from([kind for kinds in KINDS.values() for kind in kinds.values()]),
    st.binary() | VALUES.map(codec.pack),
)
def test_any_bytes_are_a_message_or_malformed(kind, data):
    try:
        assert isinstance(codec.decode(kind, data), kind)
    except codec.MalformedError as error:
        assert str(error).startswith("not ")


def test_a_later_versions_field_is_ignored_and_a_wrong_type_is_not():
    fields = {"time": 0, "step": 1, "index": 1, "metrics": {}}
    assert codec.decode(Reported, codec.pack(fields | {"new": 1})) == Reported(0, 1, 1, {})
    with pytest.raises(codec.MalformedError):
        codec.decode(Reported, codec.pack(fields | {"step": "1"}))


@SEEDED
@given(st.dictionaries(st.text("ab/", min_size=1, max_size=5), st.integers(), max_size=6))
def test_nesting_names_loses_none(flat):
    assert flatten(nest(flat, "/"), "/") == flat
