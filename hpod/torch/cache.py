"""A dataset whose samples are loaded once and then kept on a device."""

from __future__ import annotations

import operator
import sys
import warnings
from collections.abc import Mapping
from typing import Any

import numpy
import torch

from hpod.model.errors import HpodWarning, InputError
from hpod.model.units import parse_size


class DatasetCache(torch.utils.data.Dataset):  # type: ignore[misc]
    """A dataset that loads each sample once, and then keeps it on a device.

    Nothing is evicted: epochs visit every sample in turn, so a newcomer is needed no sooner than the rest.

    Put random augmentation after the cache. On CUDA, its `DataLoader` needs `pin_memory=False` and
    `num_workers=0`.

    Args:
        dataset: The dataset to wrap.
        device: Where to keep the samples.
        max_size: How much to keep, such as `6GiB`. Samples beyond that are loaded anew each time.
    """

    def __init__(self, dataset: Any, device: Any = "cpu", max_size: str = "1GiB") -> None:
        self.dataset = dataset
        self.device = torch.device(device)
        try:
            self._max_bytes = parse_size(max_size)
        except InputError as error:
            raise InputError(f"DatasetCache's max_size: {error}") from None
        self._samples: dict[int, Any] = {}
        self._bytes = 0
        if self.device.type == "cuda":
            message = (
                "DatasetCache returns CUDA tensors, which can be neither pinned nor made in a loader's "
                "subprocess. Give its DataLoader pin_memory=False and num_workers=0."
            )
            warnings.warn(message, HpodWarning, stacklevel=2)

    @property
    def cached_bytes(self) -> int:
        """The size of the samples that it holds."""
        return self._bytes

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> Any:
        index = operator.index(index)
        if index not in self._samples:
            sizes: list[int] = []
            sample = _moved(self.dataset[index], self.device, sizes)
            if self._bytes + sum(sizes) > self._max_bytes:
                return sample
            self._samples[index] = sample
            self._bytes += sum(sizes)
        return self._samples[index]

    def state_dict(self) -> dict[str, Any]:
        """The samples are left out of checkpoints: a resumed trial loads them again."""
        return {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Ignore `state`, since there is nothing to restore."""


def _moved(value: Any, device: torch.device, sizes: list[int]) -> Any:
    if isinstance(value, numpy.ndarray) and value.dtype.kind in "biufc":
        value = torch.from_numpy(value.copy())
    if isinstance(value, torch.Tensor):
        sizes.append(value.numel() * value.element_size())
        # A view would keep all of its base alive, which the bound does not count.
        return value.to(device, copy=True)
    if isinstance(value, Mapping):
        return {name: _moved(each, device, sizes) for name, each in value.items()}
    if isinstance(value, (tuple, list)):
        items = [_moved(each, device, sizes) for each in value]
        return getattr(value, "_make", type(value))(items)
    sizes.append(sys.getsizeof(value))
    return value
