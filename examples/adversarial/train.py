"""Train a classifier on attacked inputs, with hpod.torch's building blocks."""

import torch
from torch.utils.data import DataLoader

from hpod.torch import DatasetCache, Initializer, LRSchedule, Metric, Optimizer, get_adversary, get_dataset


def space():
    return {
        "optimizer": Optimizer("adamw").get_space(),
        "schedule": LRSchedule("exponential").get_space(),
        "init": Initializer("orthogonal").get_space(),
        "attack": {"steps": [1, 3, 5]},
    }


class RunningLoss(Metric):
    """A moving average that outlasts an interruption."""

    average = None

    def update(self, loss):
        self.average = loss if self.average is None else 0.9 * self.average + 0.1 * loss

    def compute(self):
        return self.average

    def state_dict(self):
        return {"average": self.average}

    def load_state_dict(self, state):
        self.average = state["average"]


def accuracy(model, inputs, targets):
    return (model(inputs).argmax(1) == targets).float().mean()


def train(config, trial):
    digits = get_dataset("digits")
    loader = DataLoader(DatasetCache(digits("train"), trial.device), batch_size=64, shuffle=True)
    pixels, labels = (each.to(trial.device) for each in digits("val").tensors)
    attack = get_adversary("pgd")(**config["attack"])
    # Every trial is judged by the same attack, whatever it trained against.
    judge = get_adversary("pgd")(epsilon=config["attack"]["epsilon"], steps=10)

    model = torch.nn.Sequential(torch.nn.Linear(64, 128), torch.nn.ReLU(), torch.nn.Linear(128, 10))
    Initializer("orthogonal", seed=trial.seed).init(model.to(trial.device), **config["init"])
    optimizer = Optimizer("adamw").init(model.parameters(), **config["optimizer"])
    schedule = LRSchedule("exponential").init(optimizer, **config["schedule"])
    running = RunningLoss()
    trial.track(model=model, optimizer=optimizer, schedule=schedule, running=running)

    for _ in trial.steps():
        for inputs, targets in loader:
            attacked = attack(model, inputs, targets)
            with optimizer.autocast():  # try: --set config.optimizer.half=true
                loss = torch.nn.functional.cross_entropy(model(attacked), targets)
            optimizer.zero_grad()
            optimizer.backward(loss)
            optimizer.step()
            running.update(loss.item())
        schedule.step()
        clean, robust = accuracy(model, pixels, labels), accuracy(model, judge(model, pixels, labels), labels)
        trial.report(loss=running.compute(), val={"clean": clean, "robust": robust})
