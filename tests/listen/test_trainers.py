"""The loggers of Lightning and Hugging Face."""

import pytest

from tests.listen.scripts import rehearse
from tests.listen.test_mlflow import STORE

pytestmark = pytest.mark.slow

LIGHTNING = """
    import lightning, torch
    from lightning.pytorch import loggers

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)

        def on_train_start(self):
            self.loggers[0].log_hyperparams({"lr": 1}, {"loss": 0})

        def training_step(self, batch):
            self.log("batch", 1.0)
            return self.layer(batch).sum()

        def validation_step(self, batch):
            self.log("loss", 3.0 - self.current_epoch)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    data = torch.utils.data.DataLoader(torch.ones(4, 1))
    logger = [loggers.TensorBoardLogger("."), loggers.%s]
    trainer = lightning.Trainer(max_epochs=3, logger=logger, log_every_n_steps=1, accelerator="cpu")
    trainer.fit(Model(), data, data)
    """
HUGGING_FACE = """
    import torch, transformers

    class Model(torch.nn.Linear):
        def forward(self, x, labels):
            return {"loss": (super().forward(x) - labels).square().mean()}

    data = [{"x": torch.ones(1), "labels": torch.ones(1)}] * 4
    arguments = transformers.TrainingArguments(
        "out", per_device_train_batch_size=1, eval_strategy="epoch", report_to="%s", use_cpu=True
    )
    trainer = transformers.Trainer(Model(1, 1), arguments, train_dataset=data, eval_dataset=data)
    trainer.train()
    trainer.evaluate()
    """


@pytest.mark.parametrize(
    ("code", "library", "objective", "steps"),
    [
        (LIGHTNING % "WandbLogger()", "wandb", "loss", [1, 2, 3]),
        (LIGHTNING % "CSVLogger('.')", "tensorboard", "loss", [3, 7, 11]),
        (HUGGING_FACE % "wandb", "wandb", "eval/loss", [1, 2, 3]),
        (HUGGING_FACE % "mlflow", "mlflow", "eval_loss", [4, 8, 12]),
    ],
    ids=["lightning-wandb", "lightning-tensorboard", "transformers-wandb", "transformers-mlflow"],
)
def test_each_evaluation_is_a_step(own, code, library, objective, steps):
    seen = rehearse(own, code, listen=library, minimize=objective, env=STORE)
    assert (seen["outcome"], seen["numbers"], seen["warnings"]) == ("completed", steps, [])
    assert seen["score_step"] == steps[-1]
