"""Building blocks over PyTorch's own classes, which know their search spaces. See docs/torch.md."""

# ruff: noqa: E402
from hpod.model.errors import import_extra as _import_extra

_import_extra("torch", "torch", "hpod.torch")

from hpod.torch.adversaries import FGSM, PGD
from hpod.torch.cache import DatasetCache
from hpod.torch.errors import MissingValueError, NotInitializedError, UnknownValueError
from hpod.torch.hyperparameters import HyperParameters
from hpod.torch.initializer import Initializer
from hpod.torch.metric import Metric
from hpod.torch.optimizer import Optimizer
from hpod.torch.registries import (
    get_adversary,
    get_dataset,
    get_environment,
    get_initialization,
    get_optimizer,
    get_schedule,
    register_adversary,
    register_dataset,
    register_environment,
    register_initialization,
    register_optimizer,
    register_schedule,
)
from hpod.torch.schedule import LRSchedule

__all__ = [
    "FGSM",
    "PGD",
    "DatasetCache",
    "HyperParameters",
    "Initializer",
    "LRSchedule",
    "Metric",
    "MissingValueError",
    "NotInitializedError",
    "Optimizer",
    "UnknownValueError",
    "get_adversary",
    "get_dataset",
    "get_environment",
    "get_initialization",
    "get_optimizer",
    "get_schedule",
    "register_adversary",
    "register_dataset",
    "register_environment",
    "register_initialization",
    "register_optimizer",
    "register_schedule",
]
