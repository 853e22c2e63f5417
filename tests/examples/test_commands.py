"""Programs as they are, run by `command`."""

import json
import shutil

import pytest

from tests.examples.projects import exported, run
from tests.harness import wait_for
from tests.job import outcomes

pytestmark = pytest.mark.slow


def experiment(box, command, **keys):
    box.write("experiment.yaml", json.dumps({"command": command, "minimize": "loss", **keys}))


def test_an_awkward_value_stays_one_argument(box):
    values = ["two words", 'it\'s "quoted"', f"$(touch {box.folder}/ran) `id` $HOME; * {{x}}"]
    box.write("train.py", "import sys, hpod; hpod.report(loss=0, arguments=sys.argv[1:])")
    experiment(
        box, "python train.py --placed {x} --joined={x} {args}", space={"x": values}, config={"y": "a b"}
    )
    received = {each["params"]["x"]: each["last"]["arguments"] for each in run(box)}
    assert received == {each: ["--placed", each, f"--joined={each}", "--y=a b"] for each in values}
    assert not (box.folder / "ran").exists()


def test_a_config_file_holds_a_nested_parameter_beside_its_siblings(box):
    box.write(
        "train.py", "import sys, yaml, hpod; hpod.report(loss=0, read=yaml.safe_load(open(sys.argv[1])))"
    )
    keys = {"space": {"optimizer.lr": [1e-5]}, "config": {"optimizer": {"name": "sgd"}, "epochs": 2}}
    experiment(box, "python train.py {config_file}", **keys)
    (trial,) = run(box)
    assert trial["last"]["read"] == {"optimizer": {"name": "sgd", "lr": 1e-5}, "epochs": 2}


@pytest.mark.parametrize("source", ["output", "report"])
def test_a_loser_is_stopped_at_its_rung(box, source):
    box.write("train.sh", 'while :; do printf "loss=-1 (so far)\\rloss=%s\\n" "$1"; done')
    box.write("train.py", "import sys, hpod\nwhile True: hpod.report(loss=float(sys.argv[1]))")
    keys = {"metrics": {"loss": "loss={float}"}} if source == "output" else {}
    keys |= {"space": {"x": "grid([1, 2, 3, 4])"}, "scheduler": "asha", "max_steps": 9, "min_steps": 3}
    experiment(box, "sh train.sh {x}" if source == "output" else "python train.py {x}", **keys)
    best, *_, worst = run(box)
    assert (best["state"], best["step"], best["score"]) == ("completed", 9, 1)
    assert (worst["state"], worst["step"], worst["score"]) == ("stopped", 3, 4)


def test_the_checkpoint_folder_goes_to_another_machine(box):
    box.write(
        "train.sh",
        """
        done=$(cat "$1/epoch" 2>/dev/null || echo 0)
        echo "$done" > "$2/from-$done"
        epoch=$done
        while [ "$done" = 0 ] || [ $epoch -lt $((done + 2)) ]; do
            epoch=$((epoch + 1))
            echo $epoch > "$1/next" && mv "$1/next" "$1/epoch"
            echo "loss=-$epoch"
            sleep 0.2
        done
        """,
    )
    experiment(
        box, "sh train.sh {trial.checkpoint_dir} {trial.dir}", metrics={"loss": "loss={float}"}, trials=1
    )
    box.hpod("submit", "experiment.yaml", "--name", box.id)

    def worker(disk):
        options = ("--cpu", "--workers", 1, "--experiment", box.id)
        return box.start("worker", *options, env={"HPOD_SCRATCH": str(box.folder / disk)})

    first = worker("first")
    wait_for(lambda: any(each["step"] >= 2 for each in box.json("trials", box.id)))
    first.stop()
    shutil.rmtree(box.folder / "first", ignore_errors=True)
    worker("second")
    box.hpod("wait", box.id)
    trial = box.json("show", box.id, 0)
    assert outcomes(trial) == ["preempted", "completed"]
    assert [each["step"] for each in trial["history"]] == list(range(1, trial["step"] + 1))
    resumed_from = max(int(each.read_text()) for each in exported(box, "from-*"))
    assert resumed_from >= 2 and trial["score"] == -(resumed_from + 2)


def test_torchrun_gives_one_result_for_all_ranks(box):
    box.write(
        "train.py",
        """
        import sys, torch, hpod
        import torch.distributed as dist

        dist.init_process_group("gloo")
        while True:
            total = torch.tensor(float(sys.argv[1]) + dist.get_rank())
            dist.all_reduce(total)
            hpod.report(loss=total, rank=dist.get_rank())
        """,
    )
    command = "torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node 2 train.py {x}"
    experiment(box, command, space={"x": [10]}, max_steps=2, env={"GLOO_SOCKET_IFNAME": "lo"})
    (trial,) = run(box)
    assert outcomes(trial) == ["completed"]
    assert [each["metrics"] for each in trial["history"]] == [{"loss": 21, "rank": 0}] * 2


def test_an_imported_sweep_runs(box):
    box.write("train.py", "import sys, hpod; hpod.report(loss=int(sys.argv[1].removeprefix('--width=')))")
    box.write(
        "sweep.yaml",
        """
        program: train.py
        method: grid
        metric: {name: loss, goal: minimize}
        parameters:
          width: {values: [8, 4]}
        """,
    )
    assert "hpod import" in box.hpod("submit", "sweep.yaml", code=2).stderr
    box.write("experiment.yaml", box.hpod("import", "sweep.yaml").stdout)
    assert sorted(each["score"] for each in run(box)) == [4, 8]
