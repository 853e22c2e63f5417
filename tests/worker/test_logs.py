"""Logs as a terminal would have shown them."""

import re

import pytest

from tests.harness import wait_for
from tests.job import Job

pytestmark = pytest.mark.slow

FORMS = {"function": {}, "command": {"run": None, "command": "python train.py {args}"}}
BARS = """
from tqdm import tqdm

def train(config):
    for number in range(40):
        print("line", number, file=sys.stderr if number % 2 else sys.stdout)
    for epoch in tqdm(range(3), desc="epochs"):
        for _ in tqdm(range(8000), desc="batches" * 15, leave=False, mininterval=0, miniters=1):
            pass
        print("epoch", epoch, "val_loss 1.0")
    hpod.report(loss=1.0)

if __name__ == "__main__":
    train({})
"""


@pytest.mark.parametrize("form", FORMS)
def test_megabytes_of_bars_push_out_no_line_and_both_streams_stay_in_order(box, form):
    job = Job(box, BARS, **FORMS[form])
    job.run()
    *lines, bar = box.hpod("logs", job.name, 0).stdout.splitlines()
    assert lines == [f"line {each}" for each in range(40)] + [
        f"epoch {each} val_loss 1.0" for each in range(3)
    ]
    assert re.fullmatch(r"epochs: 100%.* 3/3 \[[^\]]*\]", bar)


def test_a_running_bar_is_shown_and_then_replaced(box):
    code = """
    def train(config):
        print("\\r10%\\r40%", end="", file=sys.stderr)
        gate()
        print("\\r100%", file=sys.stderr)
        return 1.0
    """
    job = Job(box, code).submit()
    job.worker()
    wait_for(lambda: box.hpod("logs", job.name).stdout == "[0] 40%\n", "the bar")
    job.open_gate()
    job.wait()
    assert box.hpod("logs", job.name, 0).stdout == "100%\n"
