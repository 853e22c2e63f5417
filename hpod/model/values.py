"""Users' values as plain Python data, without importing the libraries that they come from."""

from __future__ import annotations

import numbers
import os
from collections.abc import Mapping
from typing import Any

from hpod.model.errors import InputError

MOST_ELEMENTS = 10_000
_PLAIN = (float, int, str, bool, type(None))


def plain(value: Any) -> Any:
    """NumPy values and tensors become numbers and lists. What has no plain form is refused."""
    if type(value) in _PLAIN:
        return value
    if hasattr(value, "tolist"):
        size = value.numel() if hasattr(value, "numel") else getattr(value, "size", 1)
        if size > MOST_ELEMENTS:
            raise InputError(f"an array of {size} elements is too large; the limit is {MOST_ELEMENTS}")
        listed = value.tolist()
        return float(listed) if type(listed) is type(value) else plain(listed)
    if isinstance(value, Mapping):
        return {str(name): plain(each) for name, each in value.items()}
    if isinstance(value, (list, tuple, range)):
        return [plain(each) for each in value]
    if isinstance(value, (str, os.PathLike)):
        return str(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if hasattr(value, "__float__") and not isinstance(value, complex):
        return float(value)
    raise InputError(f"a {type(value).__name__} is not a number, text, list, mapping or array")
