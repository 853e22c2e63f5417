import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpod.model import codec
from hpod.model.messages import KINDS, Reported
from hpod.model.names import flatten, nest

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
