"""Searches whose code sets CUDA_VISIBLE_DEVICES. Without a driver, named devices are still handed out."""

import json

import pytest

pytestmark = pytest.mark.slow

TRAIN = """
import os, sys
if "wrapped" not in sys.argv:
    os.environ["CUDA_VISIBLE_DEVICES"] = "0"

def train(config):
    return {"device": int(os.environ["CUDA_VISIBLE_DEVICES"])}

if __name__ == "__main__":
    print("device", train({})["device"])
"""
PATTERNS = "\nmetrics: {device: 'device {int}'}"


@pytest.mark.parametrize(
    "entry",
    [
        "run: train.py:train",
        "command: python train.py {x}" + PATTERNS,
        "command: sh wrapper.sh {x}" + PATTERNS,
    ],
    ids=["function", "program", "wrapper"],
)
def test_trials_stay_on_their_device_and_the_user_is_told_once(box, entry):
    box.write("train.py", TRAIN)
    box.write("wrapper.sh", "CUDA_VISIBLE_DEVICES=0 python train.py wrapped")
    box.write("experiment.yaml", entry + "\nminimize: device\nspace: {x: 'grid([1, 2, 3])'}")
    box.hpod("run", "experiment.yaml", "--name", box.id, "--devices", "5")
    assert [each["score"] for each in box.json("trials", box.id)] == [5, 5, 5]
    assert json.dumps(box.json("status", box.id)["warnings"]).count("sets CUDA_VISIBLE_DEVICES") == 1


def test_a_script_may_choose_the_devices_of_its_whole_search(box):
    script = f"""
        import os
        os.environ["CUDA_VISIBLE_DEVICES"] = "4,5"
        import hpod

        def train(config):
            return int(os.environ["CUDA_VISIBLE_DEVICES"])

        if __name__ == "__main__":
            hpod.run(train, name={box.id!r}, minimize="device", space={{"x": "grid([1, 2, 3])"}})
        """
    box.write("search.py", script)
    box.python("search.py")
    assert {each["score"] for each in box.json("trials", box.id)} <= {4, 5}
    assert "sets CUDA_VISIBLE_DEVICES" not in json.dumps(box.json("status", box.id)["warnings"])
