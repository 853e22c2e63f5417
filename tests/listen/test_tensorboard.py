"""The writers of torch and tensorboardX, and with them all that does not depend on the library."""

import importlib.util
import venv
from pathlib import Path

import pytest

from tests.listen.scripts import script
from tests.runtime.programs import best

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """A Python with tensorboardX and what that needs, but no hpod."""
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    for name in ("tensorboardX", "numpy", "packaging", "google.protobuf"):
        installed = Path(importlib.util.find_spec(name).origin).parents[name.count(".")]
        for each in installed.parent.glob(f"{installed.name}*"):  # with its libraries and its metadata
            (packages / each.name).symlink_to(each)
    return folder / "bin" / "python"


def rehearse(box, code, **keys):
    job = script(box, code, listen="tensorboard", **keys)
    seen = box.json("try", job.file, "--cpu", code=None)
    return seen | {"numbers": [each["step"] for each in seen["steps"]]}


def test_a_function_is_heard_through_torchs_writer(own):
    code = """
        import torch
        from torch.utils.tensorboard import SummaryWriter

        def train(config):
            writer = SummaryWriter()
            writer.add_hparams({"lr": 1}, {"loss/val": 0})
            for step in range(100, 1000, 100):
                writer.add_scalar("rate", 0.1, global_step=step + 1)
                writer.add_scalars("loss", {"train": 0, "val": torch.tensor(600 / step)}, step)
        """
    seen = rehearse(own, code, command=None, run="train.py:train", minimize="loss/val", max_steps=300)
    assert (seen["numbers"], seen["scores"], seen["cut_short"]) == ([100, 200, 300], {"loss/val": 2}, True)
    assert not seen["warnings"]


@pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="TensorFlow is not installed")
def test_the_two_writers_of_keras_are_told_apart(own):
    code = """
        import keras, numpy, tensorflow as tf

        with tf.summary.create_file_writer("other").as_default():
            tf.function(lambda value: tf.summary.scalar("in a graph", value, step=1))(tf.constant(1.0))
        model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="zeros")])
        model.compile(keras.optimizers.SGD(0.0), "mse")
        x = numpy.ones((8, 1))
        model.fit(x, x, validation_data=(x, 3 * x), epochs=3, callbacks=[keras.callbacks.TensorBoard("logs")])
        """
    seen = rehearse(own, code, minimize="validation/epoch_loss")
    assert (seen["numbers"], seen["scores"]) == ([0, 1, 2], {"validation/epoch_loss": 9})
    assert not seen["warnings"]


def test_a_python_without_hpod_is_heard_and_the_objective_may_name_a_folder(own, bare):
    code = """
        import importlib.util
        from tensorboardX import SummaryWriter

        assert not importlib.util.find_spec("hpod")
        train, val = SummaryWriter("runs/train"), SummaryWriter("runs/val")
        for epoch in range(3):
            train.add_scalar("loss", 0, epoch)
            val.add_scalar("loss", 3 - epoch, epoch)
        """
    seen = rehearse(own, code, command=f"{bare} train.py", minimize="val/loss", env={"PYTHONPATH": ""})
    assert (seen["numbers"], seen["scores"], seen["warnings"]) == ([0, 1, 2], {"val/loss": 1}, [])


def test_only_the_first_rank_is_heard_and_its_end_is_that_of_all(own, bare):
    code = """
        from tensorboardX import SummaryWriter

        if "RANK" not in os.environ:
            command = [sys.executable, __file__]
            ranks = [subprocess.Popen(command, env={**os.environ, "RANK": rank}) for rank in "10"]
            sys.exit(max(each.wait() for each in ranks))
        if os.environ["RANK"] == "0":
            gate()
        for epoch in range(1, 9):
            SummaryWriter().add_scalar("loss", 5 - int(os.environ["RANK"]), epoch)
        (OUTSIDE / "go").touch()
        gate("never")
        """
    seen = rehearse(own, code, command=f"{bare} train.py", max_steps=2)
    assert (seen["outcome"], seen["numbers"], seen["scores"]) == ("completed", [1, 2], {"loss": 5})


@pytest.mark.parametrize("order", ["save(); log()", "log(); save()"])
def test_a_program_resumes_and_the_winner_has_the_weights_of_its_best_step(box, bare, order):
    code = f"""
        from tensorboardX import SummaryWriter

        writer = SummaryWriter()
        model = Path(sys.argv[1], "model.pt")
        done = int(model.read_text()) if model.exists() else 0
        note(done=done)
        save = lambda: model.write_text(str(epoch))
        log = lambda: writer.add_scalar("loss", abs(epoch - 4), 100 * epoch)
        for epoch in range(done + 1, 7):
            time.sleep(0.2)  # the training
            if epoch == 4 and not done:
                gate()
                os.kill(os.getpid(), signal.SIGKILL)
            {order}
        """
    keys = {"command": f"{bare} train.py {{trial.checkpoint_dir}}", "checkpoint": {"every": 0}}
    job = script(box, code, listen="tensorboard", **keys).submit()
    job.worker()
    job.await_checkpoint(200)
    job.open_gate()
    (trial,) = job.wait()
    assert [each["done"] > 0 for each in job.notes()] == [False, True]
    assert (job.steps(), trial["score"]) == ([100, 200, 300, 400, 500, 600], 0)
    assert (best(job)[1] / "model.pt").read_text() == "4"


def test_listen_beside_patterns_is_refused(own):
    job = script(own, "", listen="tensorboard", metrics={"loss": "loss={float}"})
    assert "listen: metrics is given too" in own.hpod("check", job.file, code=2).stderr
