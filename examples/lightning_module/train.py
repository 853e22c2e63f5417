"""A LightningModule on the digits. Only the lines with `tuning` are for hpod; it also runs alone."""

import lightning
import torch
from torch.utils.data import DataLoader

from hpod.integrations.lightning import HpodCallback
from hpod.torch import get_dataset


class Classifier(lightning.LightningModule):
    def __init__(self, lr):
        super().__init__()
        self.lr = lr
        self.net = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10))

    def training_step(self, batch):
        return torch.nn.functional.cross_entropy(self.net(batch[0]), batch[1])

    def validation_step(self, batch):
        scores = self.net(batch[0])
        self.log("val/loss", torch.nn.functional.cross_entropy(scores, batch[1]))
        self.log("val/accuracy", (scores.argmax(1) == batch[1]).float().mean())

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=self.lr)


def train(config):
    digits = get_dataset("digits")
    loaders = [DataLoader(digits(split), batch_size=config["batch_size"]) for split in ("train", "val")]
    tuning = HpodCallback()
    trainer = lightning.Trainer(
        max_epochs=9, devices=1, logger=False, enable_progress_bar=False, callbacks=[tuning]
    )
    trainer.fit(Classifier(config["lr"]), *loaders, ckpt_path=tuning.checkpoint)


if __name__ == "__main__":
    train({"lr": 0.01, "batch_size": 64})
