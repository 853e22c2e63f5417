"""Values from a script, through the broker and a trial, and back."""

import pytest

SCRIPT = """
import datetime, math, subprocess, sys
from pathlib import Path
import hpod

CHOICES = [(1, (2,)), [1, 2], {0: 1, 1: 5}, {(0, 1): None}, Path("p"), range(3), math.nan]
CONSTANTS = {"betas": (0.9, 0.99), "weights": {0: 1.0}, "wait": datetime.timedelta(seconds=3)}

def train(config):
    x = config.pop("x")
    assert repr(config) == repr(CONSTANTS)
    return list(map(repr, CHOICES)).index(repr(x))

if __name__ == "__main__":
    name = sys.argv[1]
    keys = {"space": {"x": CHOICES}, "config": CONSTANTS, "minimize": "place", "pool": name}
    results = hpod.run(train, name=name, searcher="grid", **keys)
    subprocess.run([sys.executable, "-m", "hpod", "export", name, sys.argv[2]], check=True)
    for found in (results, hpod.load(Path(sys.argv[2]))):
        assert [each.score for each in found.trials] == list(range(len(CHOICES)))
        assert repr([each.config for each in found.trials]) == repr([{**CONSTANTS, "x": x} for x in CHOICES])
        assert len(found.to_optuna().trials) == len(CHOICES)
    again = hpod.run(train, name=f"{name}-warm", searcher="tpe", trials=2, warm_start=sys.argv[2], **keys)
    assert all(repr(each.config["x"]) == repr(CHOICES[int(each.score)]) for each in again.trials)
"""


@pytest.mark.slow
def test_values_come_back_as_they_were_given(box):
    name = f"values-{box.id}"
    box.write("tune.py", SCRIPT)
    box.python("tune.py", name, box.folder / "exported")
    assert "tuple([1, tuple([2])])" in box.hpod("best", name).stdout
    assert "[1, [2]]" in box.hpod("trials", name).stdout
    assert [each["params"]["x"] for each in box.json("trials", name)][4:] == ["p", [0, 1, 2], None]
    for suffix in ("csv", "parquet", "json"):
        box.hpod("trials", name, "--output", box.folder / f"table.{suffix}")
