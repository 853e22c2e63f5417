import math
import pickle
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpod.model.errors import InputError
from hpod.spec.expressions import parse_expression, quote_name

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)
VALUES = {
    "val/loss": 0.5,
    "opt.name": "sgd",
    "test/1/2": 20,
    "top-1": 3,
    "flag": True,
    "none": None,
    "nan": math.nan,
    "layers": [1, 2],
}


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("val/loss < 1 and opt.name == 'sgd'", True),
        ("val/loss / 2 == 0.25", True),
        ("test/1/2 >= 20", True),
        ("`top-1` in (1, 3)", True),
        ('opt.name not in ["adam", "sgd"]', False),
        ('"gd" in opt.name', True),
        ("0 < val/loss < 1e-1", False),
        ("-2 ** 2 == -4 and 7 // 2 + 7 % 2 * 3 == 6", True),
        ("layers == [1, 2] and 2 in layers", True),
        ("flag", True),
        ("flag == true", True),
        ("flag == 1", False),
        ("flag in [1, 'true']", False),
        ("opt.name != 1", True),
        ("none == null and missing == None and flag != null", True),
        ("none in [null, 1]", True),
        ("missing > 1 or flag", True),
        ("missing > 1 and not flag", False),
        ("missing > 1", None),
        ("not missing > 1", None),
        ("missing != 1", None),
        ("missing not in [1]", None),
        ("none < 1", None),
        ("nan != 1", None),
        ("opt.name < 1", None),
        ("flag + 1 == 2", None),
        ("3 % 1e999 == 3 and 0.3 % 0.1 == 0", True),
        ("1 / 0 > 1", None),
        ("9 ** 9 ** 9 > 1", None),
        ("'a' * 9999999999 == 'a'", None),
    ],
)
def test_three_valued_meaning(text, truth):
    expression = parse_expression(text)
    assert (expression.holds(VALUES), expression.fails(VALUES)) == (truth is True, truth is False)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("a = 1", "Use =="),
        ("a && b", "word and"),
        ("a is None", "== null"),
        ("a == \u201csgd\u201d", "curly quote"),
        ("a == 'sgd", "Close the quote"),
        ("__import__('os').getcwd()", "no functions"),
        ("(a > 1", r"expected \)"),
        ("", "found the end"),
        ("(" * 500 + "1" + ")" * 500, "nest"),
        ("not " * 500 + "a", "nest"),
        ("1+" * 9000 + "1", "characters"),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_are_named(text, advice):
    with pytest.raises(InputError, match=advice):
        parse_expression(text)


def test_an_expression_is_a_value():
    expression = parse_expression(" a.b > `c d` or true ")
    assert expression.names == {"a.b", "c d"}
    assert {expression, pickle.loads(pickle.dumps(expression))} == {parse_expression("a.b > `c d` or true")}


def test_a_long_chain_needs_no_deep_stack():
    assert parse_expression("1+" * 4000 + "1 == 4001").holds({})


@pytest.mark.parametrize("name", ["val/loss", "top-1", "in", "true", "1st", "a b"])
def test_quoted_names_read_back(name):
    assert parse_expression(f"{quote_name(name)} > 0").names == {name}


arithmetic = st.recursive(
    st.sampled_from(["a", "b", "1", "2", "7", "0.5"]),
    lambda inner: (
        st.builds("{} {} {}".format, inner, st.sampled_from("+-*"), inner)
        | st.builds("({})".format, inner)
        | st.builds("-{}".format, inner)
    ),
    max_leaves=5,
)
logic = st.recursive(
    st.builds("{} {} {}".format, arithmetic, st.sampled_from(["<", "<=", "==", "!=", ">"]), arithmetic),
    lambda inner: (
        st.builds("{} {} {}".format, inner, st.sampled_from(["and", "or"]), inner)
        | st.builds("not {}".format, inner)
    ),
    max_leaves=3,
)


@settings(seeded, max_examples=100)
@given(logic, st.integers(-5, 5), st.integers(-5, 5))
def test_known_values_give_pythons_answer(text, a, b):
    assert parse_expression(text).holds({"a": a, "b": b}) == eval(text, {"a": a, "b": b})


PIECES = ["a", "b", "1", "0", "1e999", "'x'", "null", "true", "not", "and", "in", "**", "==", *'+-/%<()[],`"']


@seeded
@given(st.lists(st.sampled_from(PIECES), max_size=7).map(" ".join) | st.text(max_size=8))
def test_any_text_is_refused_or_judged(text):
    try:
        expression = parse_expression(text)
    except InputError as error:
        assert "expected" in str(error) or "Use" in str(error)
        return
    for value in (None, math.inf, 10**400, "x", [1], {"k": 1}, True):
        assert not (expression.holds({"a": value, "b": 2}) and expression.fails({"a": value, "b": 2}))


CELLS = [None, math.nan, math.inf, 0, 1, 1.0, 0.1, 0.3, 10**400, True, False, "x", "1", [1], (1,), Path("x")]
operands = arithmetic | st.sampled_from(["null", "true", "'x'", "[1, 'x']", "[b, null]", "a / b", "a % 0.1"])
signs = st.sampled_from(["<", ">=", "==", "!=", "in", "not in", "and", "or", "and not"])


@seeded
@given(
    st.builds("({}) {} {}".format, st.builds("{} {} {}".format, operands, signs, operands), signs, operands)
)
def test_columns_are_judged_as_their_rows_are(text):
    expression = parse_expression(text)
    rows = [{"a": a, "b": b} for a in CELLS for b in CELLS]
    columns = {name: [row[name] for row in rows] for name in "ab"}
    expected = [place for place, row in enumerate(rows) if expression.holds(row)]
    assert expression.where(columns, len(rows)) == expected
