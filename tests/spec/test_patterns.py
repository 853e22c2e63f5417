import pytest

from hpod.spec.patterns import MetricPatterns


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("epoch 3 val_loss=1e-3 loss=.5\n", {"val/loss": 0.001, "loss": 0.5}),
        ("val_loss=2.\r\n", {"val/loss": 2.0}),
        ("loss=9\rloss= -1.5", {"loss": -1.5}),
        ("loss=9\rdone", {}),
        ("loss=\x1b[32m4\x1b[0m", {"loss": 4.0}),
        ("loss=Inf", {"loss": float("inf")}),
        ("loss=info", {}),
        ("Top (1):   97.5%", {"top": 97.5}),
    ],
)
def test_metrics_are_read_from_output(line, expected):
    patterns = MetricPatterns(
        {"val/loss": "val_loss={float}", "loss": "loss={float}", "top": "Top (1): {float}%"}
    )
    assert patterns.match(line) == expected
