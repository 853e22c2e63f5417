"""Lightning and Hugging Face's Trainer, through their examples."""

import json

import pytest

from tests.examples.projects import copy_example, run
from tests.harness import ROOT
from tests.job import outcomes

pytestmark = pytest.mark.slow

WRAPPER = """
import os, signal, torch, hpod
from torch.optim.optimizer import register_optimizer_step_post_hook

class Script(hpod.Scheduler):
    paused = None

    def on_result(self, trial, result):
        action = {"stopped": "stop", "heir": "pause"}.get(trial.params["case"])
        return hpod.Decision(action) if action and result.step == 1 else None

    def on_pause(self, trial):
        self.paused = trial

    def on_free_worker(self, can_start):
        trial, self.paused = self.paused, None
        params = trial and {name: 0.002 if value == 0.01 else value for name, value in trial.params.items()}
        return trial and hpod.Resume(trial.number, params=params)

def train(config, trial):
    import train as example

    updates = []
    def watch(optimizer, *_):
        updates.append(trial.step)
        group = optimizer.param_groups[0]
        if len(updates) == 1:
            hpod.report(began=trial.step, rate=group.get("initial_lr", group["lr"]))
        if (config["case"], trial.attempt) == ("killed", 1) and updates.count(2) == 3:
            os.kill(os.getpid(), signal.SIGKILL)

    torch.manual_seed(0)
    with register_optimizer_step_post_hook(watch):
        example.train(config["settings"])
"""


def curve(trial, name):
    flat = [each["metrics"] | each["metrics"].get("val", {}) for each in trial["history"]]
    return [each[name] for each in flat if name in each]


@pytest.mark.parametrize(
    ("example", "rate", "constants", "loss"),
    [
        ("lightning_module", "lr", {"batch_size": 64}, "loss"),
        ("huggingface", "learning_rate", {}, "eval_loss"),
    ],
)
def test_it_reports_stops_and_resumes_after_a_kill(box, example, rate, constants, loss):
    copy_example(box, example)
    box.env["HF_HUB_OFFLINE"] = "1"
    box.hpod("check", "experiment.yaml")
    box.write("wrapper.py", WRAPPER)
    space = {"case": "grid([whole, killed, stopped, heir])", f"settings.{rate}": [0.01]}
    whole, killed, stopped, heir = run(
        box,
        *("run=wrapper.py:train", "scheduler=wrapper.py:Script", "searcher=grid", "trials=4", "max_steps=4"),
        *(
            f"space={json.dumps(space)}",
            f"config={json.dumps({'settings': constants})}",
            "checkpoint.every=0",
            "isolation=reuse",
        ),
    )
    losses = curve(whole, loss)
    assert (outcomes(whole), len(losses)) == (["completed"], 4) and losses[-1] < losses[0]
    assert outcomes(killed) == ["crashed", "completed"] and curve(killed, "began") == [0, 2]
    assert curve(killed, loss) == losses
    assert (stopped["state"], curve(stopped, loss)) == ("stopped", losses[:1])
    assert (curve(heir, "began"), curve(heir, "rate")) == ([0, 1], [0.01, pytest.approx(0.002)])
    assert heir["step"] == 4 and curve(heir, loss)[1] < losses[0]


def test_lightnings_other_rhythms_and_a_forgotten_checkpoint(box):
    box.write(
        "train.py",
        """
        import os, torch
        import pytorch_lightning as lightning
        from hpod.integrations.lightning import HpodCallback

        class Module(lightning.LightningModule):
            def __init__(self, dies):
                super().__init__()
                self.net, self.dies = torch.nn.Linear(1, 1), dies

            def training_step(self, batch):
                if self.dies and self.global_step == 7:
                    os._exit(1)
                return self.net(batch).sum()

            def validation_step(self, batch):
                self.log("updates", float(self.global_step))

            def on_train_epoch_end(self):
                self.log("updates", float(self.global_step))
                self.log("epochs", self.current_epoch + 1.0)

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), lr=0.1)

        def train(config, trial):
            case, tuning = config["case"], HpodCallback()
            options = {
                "twice": {"val_check_interval": 2},
                "rarely": {"check_val_every_n_epoch": 2},
                "never": {"limit_val_batches": 0, "enable_checkpointing": False},
            }.get(case, {})
            trainer = lightning.Trainer(max_epochs=4, logger=False, callbacks=[tuning], **options)
            data = torch.utils.data.DataLoader(torch.ones(4, 1))
            module = Module(dies=trial.attempt == 1 and case in ("twice", "forgetful"))
            trainer.fit(module, data, data, ckpt_path=None if case == "forgetful" else tuning.checkpoint)
            trainer.validate(module, data)
        """,
    )
    box.write(
        "experiment.yaml",
        """
        run: train.py:train
        maximize: updates
        isolation: reuse
        checkpoint: {every: 0}
        space:
          case: grid([twice, rarely, never, forgetful])
        """,
    )
    twice, rarely, never, forgetful = run(box)
    assert (outcomes(twice), curve(twice, "updates")) == (["crashed", "completed"], [*range(2, 17, 2)])
    assert (curve(rarely, "updates"), curve(rarely, "epochs")) == ([8, 16], [2, 4])
    assert (curve(never, "updates"), curve(never, "epochs")) == ([4, 8, 12, 16], [1, 2, 3, 4])
    assert forgetful["state"] == "failed" and "ckpt_path=callback.checkpoint" in forgetful["reason"]


def test_the_trainers_other_rhythms_and_its_refusals(box):
    copy_example(box, "huggingface")
    box.env["HF_HUB_OFFLINE"] = "1"
    box.write(
        "varied.py",
        """
        import os, transformers, train as example
        from hpod.integrations.huggingface import HpodCallback

        CASES = {
            "steps": {"eval_steps": 2, "save_steps": 4, "eval_on_start": True, "save_total_limit": 1},
            "never": {"eval_strategy": "no"},
            "best": {"eval_steps": 2, "save_strategy": "best", "metric_for_best_model": "loss"},
        }

        def train(config, trial):
            options = {"eval_strategy": "steps", "max_steps": 6, "report_to": "none"} | CASES[config["case"]]
            shape = {"n_positions": 8, "n_embd": 8, "n_layer": 1, "n_head": 1, "vocab_size": example.WORDS}
            model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**shape))
            rows = example.counting([0])
            trainer = transformers.Trainer(
                model,
                transformers.TrainingArguments("output", **options),
                train_dataset=rows,
                eval_dataset={"a": rows, "b": rows},
                callbacks=[HpodCallback()],
            )
            trainer.train()
            trainer.evaluate()
        """,
    )
    sets = ("run=varied.py:train", "minimize=eval_b_loss", "scheduler=none", "retries=0", "isolation=reuse")
    steps, never, best = run(box, *sets, 'space={case: "grid([steps, never, best])"}', "trials=3")
    assert (steps["state"], curve(steps, "epoch"), len(curve(steps, "eval_a_loss"))) == (
        "completed",
        [2, 4, 6],
        3,
    )
    assert "Set eval_strategy" in never["reason"] and 'save_strategy="best"' in best["reason"]


def test_the_scripts_still_run_alone(own):
    script = "import runpy, sys\nfor each in sys.argv[1:]: runpy.run_path(each, run_name='__main__')"
    examples = [ROOT / "examples" / name / "train.py" for name in ("lightning_module", "huggingface")]
    done = own.python("-c", script, *examples, env={"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"})
    assert "max_epochs=9` reached" in done.stderr and done.stdout.count("'eval_loss'") == 9
    assert not list(own.project.glob("output/checkpoint-*"))
