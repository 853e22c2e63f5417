"""A small network on scikit-learn's handwritten digits, which need no download."""

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn
from torch.nn import functional

OPTIMIZERS = {"adam": torch.optim.AdamW, "sgd": torch.optim.SGD}


def load(device):
    images, labels = load_digits(return_X_y=True)
    parts = train_test_split(
        (images / 16).astype("float32"), labels, test_size=0.25, random_state=0, stratify=labels
    )
    return [torch.as_tensor(part, device=device) for part in parts]


def train(config, trial):
    images, val_images, labels, val_labels = load(trial.device)
    width = config["width"]
    model = nn.Sequential(
        nn.Linear(64, width), nn.ReLU(), nn.Dropout(config["dropout"]), nn.Linear(width, 10)
    ).to(trial.device)
    options = dict(config["optimizer"])
    optimizer = OPTIMIZERS[options.pop("name")](model.parameters(), **options)
    trial.track(model=model, optimizer=optimizer)

    for _ in trial.steps():
        model.train()
        for batch in torch.randperm(len(images)).split(config["batch_size"]):
            optimizer.zero_grad()
            functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()

        model.eval()
        with torch.no_grad():
            scores = model(val_images)
        loss = functional.cross_entropy(scores, val_labels)
        accuracy = (scores.argmax(dim=1) == val_labels).float().mean()
        trial.report({"val": {"loss": loss, "accuracy": accuracy}})
