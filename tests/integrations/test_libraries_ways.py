"""What Lightning and Hugging Face's Trainer do by hand, they do in a trial."""

import pytest

from tests.examples.projects import copy_example, run
from tests.job import outcomes

pytestmark = pytest.mark.slow

LIGHTNING = """
import argparse, os, pathlib
import hpod, lightning, torch
from hpod.integrations.lightning import HpodCallback

class Module(lightning.LightningModule):
    def __init__(self, data=pathlib.Path("data"), options=argparse.Namespace(a=1), dies_at=None):
        super().__init__()
        self.save_hyperparameters("data", "options")
        self.net, self.dies_at = torch.nn.Linear(1, 1), dies_at

    def training_step(self, batch):
        if self.global_step == self.dies_at:
            os._exit(1)
        return self.net(batch).sum()

    def validation_step(self, batch):
        self.log("updates", float(self.global_step))

    def test_step(self, batch):
        self.log("tested", float(self.global_step))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

DATA = torch.utils.data.DataLoader(torch.ones(4, 1))

def fit(module, resumes=True, **options):
    tuning = HpodCallback()
    trainer = lightning.Trainer(callbacks=[tuning], enable_progress_bar=False, **{"logger": False} | options)
    trainer.fit(module, DATA, DATA, ckpt_path=tuning.checkpoint if resumes else None)
    return trainer
"""

HUGGING_FACE = """
import os, hpod, transformers, train as example
from hpod.integrations.huggingface import HpodCallback

def fit(output="output", **options):
    options = {"eval_strategy": "steps", "eval_steps": 2, "report_to": "none", "disable_tqdm": True} | options
    shape = {"n_positions": 8, "n_embd": 8, "n_layer": 1, "n_head": 1, "vocab_size": example.WORDS}
    rows, tuning = example.counting([0]), HpodCallback()
    trainer = transformers.Trainer(
        transformers.GPT2LMHeadModel(transformers.GPT2Config(**shape)),
        transformers.TrainingArguments(output, **options),
        train_dataset=rows,
        eval_dataset=rows,
        callbacks=[tuning],
    )
    trainer.train(resume_from_checkpoint=tuning.checkpoint)
    return trainer
"""


def tune(box, library, code, cases, *sets):
    if library is HUGGING_FACE:
        copy_example(box, "huggingface")
        box.env["HF_HUB_OFFLINE"] = "1"
    box.write("library.py", library)
    box.write("tuned.py", code)
    objective = "minimize: eval_loss" if library is HUGGING_FACE else "maximize: updates"
    box.write(
        "experiment.yaml",
        f"""
        run: tuned.py:train
        {objective}
        isolation: reuse
        checkpoint: {{every: 0}}
        space:
          case: grid([{cases}])
        """,
    )
    return run(box, *sets)


def curve(trial, name):
    return [each["metrics"][name] for each in trial["history"] if name in each["metrics"]]


def warnings(box):
    return str(box.json("status", box.id)["warnings"])


def test_lightning_resumes_with_objects_among_its_hyperparameters(box):
    code = """
        from library import *

        def train(config, trial):
            fit(Module(dies_at=9 if trial.attempt == 1 else None), max_epochs=3)
        """
    (trial,) = tune(box, LIGHTNING, code, "killed")
    assert (outcomes(trial), curve(trial, "updates")) == (["crashed", "completed"], [4, 8, 12])


def test_lightnings_logger_fails_only_with_the_training(box):
    code = f"""
        from library import *

        class Stopper(hpod.Scheduler):
            def on_result(self, trial, result):
                return hpod.Decision("stop")

        def train(config, trial):
            class Logger(lightning.pytorch.loggers.CSVLogger):
                def finalize(self, status):
                    pathlib.Path({str(box.folder)!r}, config["case"]).write_text(status)

            module = Module()
            if config["case"] == "broken":
                module.net = torch.nn.Linear(2, 1)
            fit(module, max_epochs=3, logger=Logger("logs"))
        """
    trials = tune(box, LIGHTNING, code, "stopped, broken", "scheduler=tuned.py:Stopper", "retries=0")
    assert [each["state"] for each in trials] == ["stopped", "failed"]
    assert [(box.folder / name).read_text() for name in ("stopped", "broken")] == ["success", "failed"]


def test_trainers_with_one_output_dir_keep_their_own_models(box):
    shared = box.folder / "shared"
    code = f"""
        from library import *

        def train(config, trial):
            trainer = fit({str(shared)!r}, max_steps=4, save_steps=2, learning_rate=config["case"])
            trainer.save_model()
        """
    trials = tune(box, HUGGING_FACE, code, "0.1, 0.01, 0.001")
    assert [each["state"] for each in trials] == ["completed"] * 3
    for pattern in ("checkpoint-4/model.safetensors", "model.safetensors"):
        files = [shared / pattern, *shared.glob(f"trial-*/{pattern}")]
        assert len({each.read_bytes() for each in files}) == 3
    assert warnings(box).count("same output_dir") == 1


def was_cut_short(trial):
    return "cut it short" in trial["reason"]


def test_lightning_runs_on_to_its_test_at_max_steps(box):
    code = """
        from library import *

        CASES = {
            "epochs": {"max_epochs": 2},
            "steps": {"max_steps": 4, "val_check_interval": 2},
            "longer": {"max_epochs": 9, "min_epochs": 5},
            "within": {"max_epochs": 1, "min_steps": 4, "val_check_interval": 1},
            "resumed": {"max_epochs": 9},
        }

        def train(config, trial):
            module = Module()
            trainer = fit(module, **CASES[config["case"]])
            if (config["case"], trial.attempt) == ("resumed", 1):
                trial.report(saved=True, checkpoint=True)
                os._exit(1)
            trial.report(trainer.test(module, DATA)[0])
        """
    trials = tune(box, LIGHTNING, code, "epochs, steps, longer, within, resumed", "max_steps=2")
    assert [(each["state"], each["step"]) for each in trials] == [("completed", 2)] * 5
    assert [curve(each, "tested") for each in trials] == [[8], [4], [8], [2], [8]]
    assert list(map(was_cut_short, trials)) == [False, False, True, True, True]
    assert warnings(box) == "[]"


def test_the_trainer_runs_on_to_its_evaluation_at_max_steps(box):
    code = """
        from library import *

        CASES = {
            "steps": {"max_steps": 4},
            "epochs": {"num_train_epochs": 2, "eval_strategy": "epoch"},
            "longer": {"max_steps": 40},
            "resumed": {"max_steps": 40},
        }

        def train(config, trial):
            trainer = fit(learning_rate=0.01, **CASES[config["case"]])
            if (config["case"], trial.attempt) == ("resumed", 1):
                trial.report(saved=True, checkpoint=True)
                os._exit(1)
            trial.report(tested=trainer.evaluate()["eval_loss"], updates=trainer.state.global_step)
        """
    trials = tune(box, HUGGING_FACE, code, "steps, epochs, longer, resumed", "max_steps=2")
    assert [(each["state"], each["step"]) for each in trials] == [("completed", 2)] * 4
    assert [curve(each, "updates") for each in trials[:3]] == [[4], [2], [4]]
    assert [curve(each, "tested") for each in trials] == [curve(each, "eval_loss")[1:] for each in trials]
    assert list(map(was_cut_short, trials)) == [False, False, True, True]
    assert warnings(box) == "[]"


@pytest.mark.parametrize("resumes", [False, True])
def test_a_second_trainer_with_the_callback_is_pointed_out(box, resumes):
    code = f"""
        from library import *

        def train(config, trial):
            for fold in range(2):
                fit(Module(), resumes={resumes}, max_epochs=2)
        """
    tune(box, LIGHTNING, code, "folds", "max_steps=2")
    assert "For folds, leave the callback out" in warnings(box)
