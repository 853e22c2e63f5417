import collections
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpod.model.errors import InputError
from hpod.spec.priors import Choices, Grid, Normal, Uniform, parse_prior
from hpod.spec.values import identity

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def every_value(prior):
    return [prior.at(index) for index in range(prior.size)]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("uniform(1, 3, discrete=True)", [1, 2, 3]),
        ("loguniform(1e0, 3, discrete=true)", [1, 2, 3]),
        ("uniform(16, 50, step=16)", [16, 32, 48]),
        ("uniform(0, 2, step=1.0)", [0.0, 1.0, 2.0]),
        ("uniform(0, 0.3, step=0.1)", [0.0, 0.1, 0.2, 0.3]),
        ('choices([true, 1, "true", 1.0])', [True, 1, "true", 1.0]),
        (
            "choices([True, None, resnet-50, adam w, 1e-4, no])",
            [True, None, "resnet-50", "adam w", 1e-4, "no"],
        ),
        ("choices([null, 12:00:00, 'a, b', inf])", [None, "12:00:00", "a, b", math.inf]),
        ("grid([(1, 2), [], {a: {b: 1}}, {c:2},])", [[1, 2], [], {"a": {"b": 1}}, {"c": 2}]),
        ("choices({a: 3, 2: 1})", ["a", 2]),
    ],
)
def test_finite_priors_have_exact_values_and_types(text, values):
    prior = parse_prior(text)
    assert identity(every_value(prior)) == identity(values)
    assert identity(every_value(parse_prior(prior.text))) == identity(values)


@pytest.mark.parametrize(
    ("text", "shares"),
    [
        ("uniform(1, 4, discrete=True)", {1: 250, 2: 250, 3: 250, 4: 250}),
        ("loguniform(1, 3, discrete=True)", {1: 500, 2: 292, 3: 208}),
        ("choices([a, b], weights=[3, 1])", {"a": 750, "b": 250}),
    ],
)
def test_each_value_gets_its_share(text, shares):
    prior = parse_prior(text)
    assert collections.Counter(prior.from_unit((each + 0.5) / 1000) for each in range(1000)) == shares


def test_continuous_quantiles():
    log = parse_prior("loguniform(1e-4, 1)")
    assert [log.from_unit(unit) for unit in (0, 0.5, 1)] == [1e-4, pytest.approx(1e-2), 1.0]
    assert parse_prior("normal(10, sd=2)").from_unit(0.975) == pytest.approx(13.92, abs=0.001)
    assert log.size is None


def test_membership_is_exact_in_type():
    assert not parse_prior([1, 2]).contains(True)
    assert not parse_prior("uniform(0, 1)").contains(True)
    assert not parse_prior("uniform(0, 1)").contains(math.nan)
    assert not parse_prior("uniform(1, 4, discrete=True)").contains(2.5)
    assert not parse_prior("uniform(0, 1, step=0.25)").contains(0.3)


def test_a_trial_cannot_change_a_choice():
    prior = parse_prior([[1, 2]])
    prior.from_unit(0).append(3)
    assert prior.at(0) == [1, 2]


@pytest.mark.parametrize(
    ("written", "advice"),
    [
        ("loguniform(0, 0.1)", r"above 0, got 0\. Try loguniform\(1e-6, 0.1\)"),
        ("loguniform(-5, -1)", "not exponents"),
        ("uniform(2, 1)", r"Try uniform\(1, 2\)"),
        ("uniform(1, 1)", r"write \[1\]"),
        ("uniform(0)", "takes low and high"),
        ("uniform(0, 1, low=2)", "takes low and high"),
        ("uniform(0, 1", r"expected \)"),
        ("uniform(0, inf)", "finite"),
        ("uniform(0, 2**5)", "finite numbers"),
        ("uniform(\u22121, 1)", "minus sign"),
        ("uniform(0, 1, step=2)", "fit between"),
        ("uniform(0, 1, step=1e-20)", "too fine"),
        ("uniform(0.5, 3, discrete=True)", "whole numbers"),
        ("uniform(0, 3, discret=True)", "Did you mean discrete"),
        ("unifrom(0, 1)", "Did you mean uniform"),
        ("tune.randint(0, 5)", "discrete=True"),
        ("normal(0, 0)", "above 0"),
        ("choices(a, b)", "one list"),
        ("choices([a, b], weights=[1])", "2 numbers"),
        ("choices([a, b], weights=[1, 0])", "above 0"),
        ("choices([\u201ca\u201d])", "curly"),
        ("choices([__import__('os')])", "only numbers"),
        ("choices(" + "[" * 999, "nest"),
        ([], "one value or more"),
        ([1, 2, 1], "twice"),
        (0.1, "move it to config"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_mistakes_are_named(written, advice):
    with pytest.raises(InputError, match=advice):
        parse_prior(written)


plain_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)
choices = st.lists(plain_values, min_size=1, max_size=4, unique_by=identity)
counts = st.integers(1, 5000)
positive = st.floats(1e-9, 1e9)
priors = st.one_of(
    st.builds(
        lambda low, ratio, log: Uniform(low, low * ratio, log), positive, st.floats(1.01, 1e6), st.booleans()
    ),
    st.builds(lambda low, width, log: Uniform(low, low + width, log, True), counts, counts, st.booleans()),
    st.builds(
        lambda low, step, steps, log: Uniform(low / 100, (low + step * steps) / 100, log, step=step / 100),
        *(counts, counts, counts, st.booleans()),
    ),
    st.builds(Normal, st.floats(-1e3, 1e3), st.floats(1e-3, 1e3)),
    choices.map(Grid),
    choices.map(lambda values: Choices(values, list(range(1, len(values) + 1)))),
)


@seeded
@given(priors, st.floats(0, 1))
def test_draws_belong_to_the_prior_and_map_back(prior, unit):
    value = prior.from_unit(unit)
    assert prior.contains(value)
    again = prior.from_unit(prior.to_unit(value))
    if prior.size is not None:
        assert identity(again) == identity(value)
    else:
        assert prior.to_unit(again) == pytest.approx(unit, abs=1e-6)
    assert identity(parse_prior(prior.text).from_unit(unit)) == identity(value)
    assert parse_prior(prior.text) == prior


@seeded
@given(
    st.sampled_from(["uniform", "loguniform", "normal", "choices", "grid"]),
    st.lists(
        st.sampled_from(["1", "2,", "0.5,", "1e308", "a", "step=", "weights=", *",:[]{}()'"]), max_size=7
    ),
)
def test_any_text_is_refused_or_usable(kind, pieces):
    try:
        prior = parse_prior(f"{kind}({''.join(pieces)})")
    except InputError as error:
        assert str(error).endswith((".", "?"))
    else:
        assert prior.contains(prior.from_unit(1))
