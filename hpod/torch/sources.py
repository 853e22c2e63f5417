"""The built-in dataset and environment. Neither needs a network."""

from __future__ import annotations

from typing import Any

import torch

from hpod.model.errors import InputError, import_extra

_FIFTHS = {"train": (0, 1, 2), "val": (3,), "test": (4,)}


def digits(split: str = "train") -> torch.utils.data.TensorDataset:
    """scikit-learn's 1,797 handwritten digits as (64 pixels in [0, 1], label), in fixed splits of 3:1:1."""
    if split not in _FIFTHS:
        raise InputError(f"digits has no split {split!r}. Choose from {', '.join(_FIFTHS)}.")
    loaded = import_extra("sklearn.datasets", "scikit-learn", "The digits dataset").load_digits()
    pixels = torch.tensor(loaded.data / 16, dtype=torch.float32)
    labels = torch.tensor(loaded.target).long()
    # The rows run through the labels in order, so every fifth row would hold only some of them.
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    rows = torch.cat([order[fifth::5] for fifth in _FIFTHS[split]])
    return torch.utils.data.TensorDataset(pixels[rows], labels[rows])


def gymnasium(name: str, seed: int | None = None, **options: Any) -> Any:
    """`gymnasium.make(name, **options)`, with its episodes and sampled actions drawn from `seed`."""
    environment = import_extra("gymnasium", "gymnasium", f"The environment {name}").make(name, **options)
    if seed is not None:
        environment.reset(seed=seed)
        environment.action_space.seed(seed)
    return environment
