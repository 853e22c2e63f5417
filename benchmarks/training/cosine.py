"""A network on scikit-learn's digits, with warm-up and a cosine decay of the learning rate."""

import math

import torch
from sklearn.datasets import load_digits

EPOCHS = 20
WARM_UP = 0.2
BATCH = 100


def train(config, trial):
    torch.set_num_threads(1)
    images, labels = map(torch.tensor, load_digits(return_X_y=True))
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    images, labels = (images[order] / 16).float(), labels[order]
    seen, unseen = slice(1000), slice(1000, None)
    width = config["width"]
    model = torch.nn.Sequential(
        torch.nn.Linear(64, width),
        torch.nn.ReLU(),
        torch.nn.Dropout(config["dropout"]),
        torch.nn.Linear(width, 10),
    )
    optimizer = torch.optim.SGD(model.parameters(), 1, config["momentum"], weight_decay=config["decay"])
    batches = 1000 // BATCH
    for epoch in range(EPOCHS):
        model.train()
        for index, rows in enumerate(torch.randperm(1000).split(BATCH), 1):
            optimizer.param_groups[0]["lr"] = config["lr"] * _schedule((epoch + index / batches) / EPOCHS)
            noisy = images[seen][rows] + config["noise"] * torch.randn(BATCH, 64)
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
