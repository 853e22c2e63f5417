import pytest

from hpod.model.errors import InputError
from hpod.spec.patterns import Pattern, as_shown


def values(pattern, line):
    return [each.value for each in Pattern("loss", pattern).find(as_shown(line))]


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("1e-3", 0.001),
        (".5\n", 0.5),
        ("2.\r\n", 2),
        ("9\rloss= -1.5", -1.5),
        ("\x1b[32m4\x1b[0m", 4),
        ("Inf", float("inf")),
        ("\N{MINUS SIGN}0.5", -0.5),
        ("1.5D-03", 0.0015),
        ("2,270.4", 2270.4),
        ("1,234,567, next", 1234567),
        ("12_000", 12000),
        ("1'234.5", 1234.5),
        ("3,acc=4", 3),
        ("0.5,0.7", 0.5),
        ("1,0.7", 1),
        ("tensor(0.53)", 0.53),
        ("tensor([0.53], device='cuda:0', grad_fn=<MeanBackward0>)", 0.53),
        ("np.float64(0.53)", 0.53),
        ("tf.Tensor(0.53, shape=(), dtype=float32)", 0.53),
        ("array([[17.]])", 17),
        ("[17.]", 17),
        ("'0.53', 'epoch': '1'", 0.53),
    ],
)
def test_a_number_is_read_as_a_person_would(printed, expected):
    assert values("loss={float}", f"loss={printed}") == [expected]


@pytest.mark.parametrize("line", ["loss=9\rdone", "loss=info", "val_loss=1", "loss=[0.5 0.7]", "loss=[1, 2]"])
def test_what_is_not_one_value_of_the_metric_is_no_match(line):
    assert values("loss={float}", line) == []


@pytest.mark.parametrize("number", ["0,53", "0,534", "12,5", "1.234,5", "1,23,456"])
def test_a_comma_that_may_be_a_decimal_point_is_refused(number):
    with pytest.raises(InputError, match=f"the comma in .* in the line 'loss={number}'"):
        values("loss={float}", f"loss={number}")


@pytest.mark.parametrize(
    ("pattern", "line", "expected"),
    [
        ("Top (1): {float}%", "Top (1):   97.5%", [97.5]),
        ("loss={float} acc", "loss=tensor(0.5, grad_fn=<Neg>) acc=1", [0.5]),
        ("step {int}", "step 12,000", [12000]),
        ("step {int}", "step 1e+05", [100000]),
        ("epoch {int}/", "epoch 3/10", [3]),
        ("{{'loss': {float}", "{'loss': 0.5}", [0.5]),
        ("{_} {_} {float}", "    1        0.71      0.53     12.0", [0.53]),
        ("{_} {_} {float}", "epoch  train_loss  val_loss  seconds", []),
        ("| {_} | {float} |", "| 1 | 0.71 | 0.53 | 12.0 | 3 |", [0.71]),
        ("{_},{float},{_}", "7,100,250,3", [100]),
        ("epoch {_} loss {float}", "INFO epoch 3/9 loss 0.5", [0.5]),
    ],
)
def test_patterns(pattern, line, expected):
    assert values(pattern, line) == expected


def test_several_numbers_in_a_pattern_lead_to_the_way_to_skip_a_column():
    with pytest.raises(InputError, match=r"Write \{_\} for each value to skip"):
        Pattern("loss", "{int} {float} {float}")
