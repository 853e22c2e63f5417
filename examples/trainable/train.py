"""The class form, with data parallelism: each trial runs as several processes."""

import torch
from torch.nn.parallel import DistributedDataParallel

import hpod
from hpod.torch import get_dataset


class Digits(hpod.Trainable):
    distributed = True

    def setup(self, config):
        device, ranks = self.trial.device, torch.distributed.get_world_size()
        digits = get_dataset("digits")
        self.train_set = [each[self.trial.rank :: ranks].to(device) for each in digits("train").tensors]
        self.val_set = [each.to(device) for each in digits("val").tensors]
        self.model = torch.nn.Linear(64, 10).to(device)
        self.parallel = DistributedDataParallel(self.model)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=config["lr"], momentum=0.9)

    def step(self):
        pixels, labels = self.train_set
        for _ in range(10):
            self.optimizer.zero_grad()
            torch.nn.functional.cross_entropy(self.parallel(pixels), labels).backward()
            self.optimizer.step()
        pixels, labels = self.val_set
        return {"accuracy": (self.model(pixels).argmax(1) == labels).float().mean()}

    def state_dict(self):
        return {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state):
        self.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])

    def export(self, directory):
        torch.save(self.model.state_dict(), directory / "weights.pt")
