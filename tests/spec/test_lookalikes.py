import pytest

from hpod.model.errors import InputError
from hpod.spec.expressions import parse_expression
from hpod.spec.loading import load_mapping


@pytest.mark.parametrize(
    ("written", "advice"),
    [
        ("[(8, 8), (16, 16, 16)]", "Write [[8, 8], [16, 16, 16]]"),
        ("[(8,), (16,)]", "Write [[8], [16]]"),
        ("\n    - (8, 8)\n    - (4,)", "write [8, 8]"),
        ("[range(2, 6)]", "uniform(a, b, discrete=True)"),
        ("[list(range(2, 6))]", "uniform(a, b, discrete=True)"),
        ("[np.logspace(-3, 0, 4)]", "List the values"),
        ("[2**i for i in range(4)]", "List the values"),
        ("choices([range(2, 6)])", "uniform(a, b, discrete=True)"),
        ("[2**4, 2**5]", "not worked out"),
        ("grid([2**4, 2**5])", "not worked out"),
        ("[0.5, 1/3]", "not worked out"),
        ("[0.1, 0.2 0.3]", "commas"),
        ("[1, 2, ..., 9]", "Write each number"),
        ("[loguniform(1e-5, 1e-2)]", "Write loguniform(1e-5, 1e-2) without"),
        ("[0, uniform(0, 1)]", "stands alone"),
        ("[{name: sgd, lr: uniform(0, 1)}]", "stands alone"),
        ("uniform(1e-5, 1e-2, log=True)", "Write loguniform(1e-5, 0.01)."),
        ("uniform(0, 1, q=0.25)", "Write uniform(0, 1, step=0.25)."),
        ("uniform(min=0, max=9)", "Write uniform(0, 9)."),
        ("loguniform[1e-5, 1e-2]", "Write loguniform(1e-5, 0.01)."),
        ("uniform 0 1", "Write uniform(0, 1)."),
        ("(1e-3, 1e-2)", "uniform(0.001, 0.01)"),
        ("1..8", "uniform(1, 8, discrete=True)"),
        ("1, 2, 4", "[1, 2, 4]"),
        ("{min: 0.001, max: 0.5}", "Write uniform(0.001, 0.5)."),
        ("{distribution: log_uniform_values, min: 0.001, max: 1}", "Write loguniform(0.001, 1)."),
        ("{type: int, low: 1, high: 64, log: true}", "Write loguniform(1, 64, discrete=True)."),
        ("{_type: choice, _value: [1, 2]}", "Write [1, 2]."),
        ("{values: [0.3, 0.03]}", "Write [0.3, 0.03]."),
        ("{grid_search: [1, 2]}", "Write grid([1, 2])."),
        ("{value: 3}", "Write [3]."),
    ],
)
def test_a_mistaken_prior_is_refused_with_what_was_meant(refusal, written, advice):
    error = refusal(f"space:\n  x: {written}")
    assert error.startswith("e.yaml:")
    assert advice in error
    if not written.startswith("\n"):
        assert advice in refusal("space: {x: [1]}", f"space.x={written}")


@pytest.mark.parametrize("written", ["(0.9, 0.99)", "uniform(0, 1)", "64*4"])
def test_a_constant_that_looks_like_python_is_refused_unless_quoted(load, refusal, written):
    assert "quotes" in refusal(f"config:\n  x: {written}")
    assert load(f"config:\n  x: '{written}'").config == {"x": written}


@pytest.mark.parametrize(
    "written",
    [
        "['(8, 8)', 'range(3)', '2**4']",
        "[ReLU(), LeakyReLU(0.1), a (b)]",
        "[80/20, 70/30]",
        "[1.2.3, 2, 64-32, 3x3]",
        "{min: [1, 2], max: [3, 4]}",
        "{type: [a, b], values: [1, 2]}",
        "{value: uniform(0, 1)}",
        "{prior: uniform(0, 1), when: 1 < 2}",
        "choices(['uniform(0, 1)', '2*3'])",
    ],
)
def test_text_and_groups_that_are_meant_pass(load, written):
    stored = load(f"space:\n  x: {written}\n  y.values: [1, 2]").to_dict()
    assert load_mapping(stored, needs_code=False).to_dict() == stored


def test_a_command_may_read_a_tuple_itself(load):
    loaded = load("space:\n  x:\n    - (8, 8)", head="command: fit {args}\nminimize: loss\n")
    assert loaded.space["x"].prior.values == ("(8, 8)",)


@pytest.mark.parametrize("prior", [["uniform(0, 1)"], {"values": [1, 2]}])
def test_python_callers_are_told_too(prior):
    for space in ({"x": prior}, lambda: {"x": prior}):
        with pytest.raises(InputError, match=r"^space\.x: .* Write"):
            load_mapping({"minimize": "loss", "space": space}, needs_code=False)


def test_shares_that_sum_to_one_all_run(load):
    shares = "[0.1, 0.3, 0.6]"
    loaded = load(f"constraints: [a + b + c == 1]\nspace: {{a: {shares}, b: {shares}, c: {shares}}}")
    assert sum(map(loaded.allows, loaded.space.points())) == 6


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("0.1 + 0.2 <= 0.3", True),
        ("0.1 + 0.2 > 0.3", False),
        ("0.1 + 0.2 != 0.3", False),
        ("0.1 + 0.2 in [0.3]", True),
        ("1 - 0.7 - 0.2 - 0.1 == 0", True),
        ("0.3 % 0.1 == 0 and 0.3 // 0.1 == 3", True),
        ("1 / 49 * 49 == 1", True),
        ("1e-20 * 2 == 1e-20", False),
        ("1e-20 + 1e-20 > 0", True),
        ("10000000000000 + 1 == 10000000000000", False),
        ("0.30000000000000004 == 0.3", False),
    ],
)
def test_rounding_decides_no_comparison(text, truth):
    assert parse_expression(text).holds({}) is truth
