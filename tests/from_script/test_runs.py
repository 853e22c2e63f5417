"""`hpod init --from` runs a script: what it learns, and that it leaves everything as it was."""

import signal
import textwrap

import pytest

from hpod.spec.loading import load_file
from tests.harness import wait_for

pytestmark = pytest.mark.slow

PARSER = """
import argparse, os, subprocess, sys, time
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.1)
parser.add_argument("--epochs", type=int, default=6)
"""


def write(own, body, more_options=""):
    own.write("train.py", f"{PARSER}{more_options}\nargs = parser.parse_args()\n{textwrap.dedent(body)}")


def init(own, *arguments, **options):
    return own.hpod("init", "--from", "train.py", *arguments, **options)


def written(own):
    return load_file(own.project / "experiment.yaml")


def test_the_search_runs_as_written_and_gives_the_winners_weights(box):
    body = """
    os.mkdir(args.out)
    for epoch in range(1, args.epochs + 1):
        loss = abs(epoch - 2) + args.lr
        Path(args.out, "model.pt").write_text(str(args.lr))
        print(f"epoch {epoch}: train acc {epoch / 10}, validation loss {loss}")
    print("test loss 0.0")
    """
    write(box, body, 'parser.add_argument("--out", default="run")')
    init(box, "--", "--epochs=4")
    box.hpod("run", "experiment.yaml", "--set", f"name={box.id}", "--set", "trials=3")
    best = box.json("best", box.id, "--checkpoint", "winner")
    assert best["score"] == best["config"]["lr"] <= 0.1
    assert (box.project / "winner/run/model.pt").read_text() == str(best["score"])


def test_required_arguments_and_an_existing_file(own):
    write(own, "print('val_acc', 0.5)", 'parser.add_argument("--data", required=True)')
    assert "hpod init --from train.py -- ARGUMENT" in init(own, code=2).stderr
    assert "after two dashes" in init(own, "--data", "x", code=2).stderr
    init(own, "--", "--data", "x")
    before = (own.project / "experiment.yaml").read_text()
    refusal = init(own, code=2)
    assert "exists" in refusal.stderr and refusal.stdout == ""
    assert (own.project / "experiment.yaml").read_text() == before
    init(own, "other", "--", "--data", "x")
    assert own.json("try", "other/experiment.yaml")["scores"] == {"val_acc": 0.5}


def test_a_crash_writes_no_file_unless_the_options_alone_are_asked_for(own):
    write(own, "raise RuntimeError('no GPU here')")
    assert "no GPU here" in init(own, code=1).stderr
    assert not (own.project / "experiment.yaml").exists()
    assert "only an example" in init(own, "--time", "0").stderr
    assert written(own).initial == ({"lr": 0.1},)


def test_a_silent_script_is_ended_with_all_that_it_started(own):
    write(own, "subprocess.Popen(['sleep', '600'], start_new_session=True)\ntime.sleep(600)")
    assert "No metric was printed or logged" in init(own, "--time", "2s").stderr
    assert not own.processes()
    assert list((own.folder / "scratch").iterdir()) == []
    own.hpod("check", "experiment.yaml")


def test_ctrl_c_leaves_nothing(own):
    write(own, f"Path({str(own.folder / 'began')!r}).touch()\ntime.sleep(600)")
    running = own.start("init", "--from", "train.py", cwd=own.project)
    wait_for((own.folder / "began").exists, "the script to start")
    running.send(signal.SIGINT)
    assert running.wait() == 130
    assert [each.name for each in own.project.iterdir()] == ["train.py"]
    assert not (own.folder / "began").exists()


@pytest.mark.parametrize(
    "harm",
    [
        "Path('../runs/best.pt').write_text('new')",
        "import shutil; shutil.rmtree('../runs/')",
        "import torch; torch.save({}, '../runs/best.pt')",
    ],
)
def test_the_users_files_are_spared(own, harm):
    inside = own.write("model.pt", "mine")
    outside = own.write("../runs/best.pt", "mine")
    write(
        own, f"print('val_loss=1.5')\nPath('model.pt').write_text('new')\nPath('../runs/log').touch()\n{harm}"
    )
    assert "stopped before it changed" in init(own).stderr
    assert inside.read_text() == outside.read_text() == "mine"
    assert list(outside.parent.iterdir()) == [outside]


def test_data_that_is_not_copied_with_the_code_is_linked(own):
    own.write(".gitignore", "tables/\n")
    own.write("tables/a.csv", "0.25")
    write(own, "print('val_loss', Path('tables/a.csv').read_text())")
    init(own)
    assert own.json("try", "experiment.yaml")["scores"] == {"val_loss": 0.25}


def test_a_script_that_validates_only_every_fifth_epoch(own):
    body = """
    for epoch in range(1, args.epochs + 1):
        print(f"epoch {epoch} loss {1 / epoch}")
        if epoch % 5 == 0:
            print(f"val accuracy {epoch / 20}")
    """
    write(own, body)
    init(own, "--", "--epochs", "15")
    settings = written(own)
    assert (settings.to_dict()["maximize"], settings.max_steps) == ("val_accuracy", None)


def test_a_script_without_a_parser(own):
    own.write("train.py", "print('Test accuracy: 0.75')")
    warnings = init(own).stderr
    assert "nothing to search" in warnings and "too optimistic" in warnings
    assert own.json("try", "experiment.yaml")["scores"] == {"test_accuracy": 0.75}


def test_a_script_that_ignores_its_command_line(own):
    own.write("train.py", f"{PARSER}print('val_loss', parser.parse_args([]).lr)")
    assert "no option reaches it" in init(own).stderr
    assert not written(own).space.names


def test_a_script_that_reports_to_hpod(own):
    write(own, "import hpod\nfor epoch in range(args.epochs):\n    hpod.report(val_error=1 / (epoch + 1))")
    assert init(own).stderr == ""
    assert own.json("try", "experiment.yaml")["scores"] == {"val_error": 1 / 6}


def test_a_script_that_only_logs(own):
    body = """
    from tensorboardX import SummaryWriter

    writer = SummaryWriter("logs")
    for epoch in range(args.epochs):
        print("loss", 1 / (epoch + 1))
        writer.add_scalar("Accuracy/val", epoch / 10, epoch)
    writer.close()
    """
    write(own, body)
    init(own)
    assert (written(own).listen, written(own).metrics) == ("tensorboard", {})
    assert own.json("try", "experiment.yaml")["scores"] == {"Accuracy/val": 0.5}


def test_a_save_outside_is_warned_of_unless_it_is_temporary(own):
    body = f"""
    import tempfile

    Path(tempfile.mkdtemp(), "model.pt").write_text("weights")
    if args.lr > 0.5:
        Path({str(own.folder / "model.pt")!r}).write_text("weights")
    print("val_loss", 0.5)
    """
    write(own, body)
    assert init(own).stderr == ""
    assert "one trial would overwrite" in init(own, "other", "--", "--lr=1").stderr
    assert not (own.folder / "model.pt").exists()
