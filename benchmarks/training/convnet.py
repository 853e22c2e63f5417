"""A small convolutional network on random images, whose batches are made on the CPU as a loader's are."""

import torch
from torch import nn


def train(config, trial):
    layers = [layer for size in (3, 64, 64, 64) for layer in (nn.Conv2d(size, 64, 3, 2, 1), nn.ReLU())]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(256, 10)).to(trial.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=config["x"] / 100)
    for _ in trial.steps():
        for _ in range(200):
            images, labels = torch.rand(64, 3, 32, 32), torch.randint(10, (64,))
            loss = nn.functional.cross_entropy(model(images.to(trial.device)), labels.to(trial.device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        trial.report(loss=loss, on_gpu=loss.is_cuda)
