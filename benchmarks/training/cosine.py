"""A network on scikit-learn's digits, with warm-up and a cosine decay of the learning rate."""

import math

import torch
from sklearn.datasets import load_digits

WARM_UP = 0.2
BATCHES = 10  # in an epoch
HELD_OUT = 1000  # the first image that is kept for validation


def train(config, trial):
    torch.set_num_threads(1)
    images, labels = map(torch.tensor, load_digits(return_X_y=True))
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    images, labels = (images[order] / 16).float(), labels[order]
    seen, unseen = slice(config["images"]), slice(HELD_OUT, None)
    wrong = round(config["wrong_labels"] * config["images"])
    labels[:wrong] = torch.randint(10, (wrong,), generator=torch.Generator().manual_seed(0))
    width = config["width"]
    model = torch.nn.Sequential(
        torch.nn.Linear(64, width),
        torch.nn.ReLU(),
        torch.nn.Dropout(config["dropout"]),
        torch.nn.Linear(width, 10),
    )
    optimizer = torch.optim.SGD(model.parameters(), 1, config["momentum"], weight_decay=config["decay"])
    epochs = config["epochs"]
    for epoch in range(epochs):
        model.train()
        for index, rows in enumerate(torch.randperm(config["images"]).chunk(BATCHES), 1):
            optimizer.param_groups[0]["lr"] = config["lr"] * _schedule((epoch + index / BATCHES) / epochs)
            noisy = images[seen][rows] + config["noise"] * torch.randn(len(rows), 64)
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(noisy), labels[seen][rows]).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            trial.report(loss=torch.nn.functional.cross_entropy(model(images[unseen]), labels[unseen]).item())


def _schedule(done):
    if done < WARM_UP:
        return done / WARM_UP
    return (1 + math.cos(math.pi * (done - WARM_UP) / (1 - WARM_UP))) / 2
