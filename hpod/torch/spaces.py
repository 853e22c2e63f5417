"""The default search spaces of PyTorch's own classes and functions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from torch import nn, optim

from hpod.model.registry import Factory

_GAIN = {"gain": "loguniform(0.5, 2)"}
_FAN = {"mode": ["fan_in", "fan_out"]}
_SPACES: dict[Any, Mapping[str, Any]] = {
    optim.SGD: {
        "lr": "loguniform(1e-3, 0.5)",
        "momentum": "uniform(0, 0.95)",
        "weight_decay": "loguniform(1e-6, 1e-2)",
    },
    optim.Adam: {"lr": "loguniform(1e-5, 3e-2)", "weight_decay": "loguniform(1e-8, 1e-3)"},
    # Decoupled decay is multiplied by the learning rate, so useful values are far larger than Adam's.
    optim.AdamW: {"lr": "loguniform(1e-5, 3e-2)", "weight_decay": "loguniform(1e-4, 0.3)"},
    optim.RMSprop: {
        "lr": "loguniform(1e-5, 1e-2)",
        "alpha": "uniform(0.9, 0.999)",
        "weight_decay": "loguniform(1e-8, 1e-3)",
    },
    optim.lr_scheduler.StepLR: {"step_size": "uniform(5, 50, discrete=True)", "gamma": "uniform(0.1, 0.9)"},
    optim.lr_scheduler.ExponentialLR: {"gamma": "uniform(0.9, 0.999)"},
    optim.lr_scheduler.CosineAnnealingLR: {"T_max": "loguniform(10, 300, discrete=True)"},
    nn.init.xavier_uniform_: _GAIN,
    nn.init.xavier_normal_: _GAIN,
    nn.init.orthogonal_: _GAIN,
    nn.init.kaiming_uniform_: _FAN,
    nn.init.kaiming_normal_: _FAN,
}


def default_space(factory: Factory) -> Mapping[str, Any]:
    """The factory's own `space` attribute, else the one listed here, else nothing."""
    listed = next((space for known, space in _SPACES.items() if known is factory), {})
    return getattr(factory, "space", listed)
