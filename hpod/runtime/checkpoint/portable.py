"""State as files that load without running code: torch's format if it holds tensors, else msgpack."""

from __future__ import annotations

import collections
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from hpod.model import codec
from hpod.model.errors import InputError, import_extra

_TAG = "__hpod__"
_LEAVES = (float, int, str, bool, type(None), bytes)
_CONTAINERS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}


def write(state: Any, folder: Path, name: str) -> str:
    """Returns the file's name."""
    torch = sys.modules.get("torch")
    if torch and _holds_torch(state, torch):
        path = folder / f"{name}.pt"
        with path.open("wb") as file:
            torch.save(_encode(state, name, torch), file)
    else:
        path = folder / f"{name}.msgpack"
        path.write_bytes(codec.pack(_encode(state, name, None)))
    return path.name


def read(path: Path, device: str = "cpu") -> Any:
    """Tensors that were on a GPU go to `device`."""
    if path.suffix != ".pt":
        return _decode(codec.unpack(path.read_bytes()))
    torch = import_extra("torch", "torch", f"Loading {path.name}")

    def place(storage: Any, was: str) -> Any:
        if "cpu" in (was, device):
            return storage
        # A storage's `to` needs a context manager that torch.mps lacks.
        return storage.mps() if device == "mps" else storage.to(device=torch.device(device))

    return _decode(torch.load(path, map_location=place, weights_only=True))


def mapped(state: Any, name: str, change: Callable[[Any], Any]) -> Any:
    """A copy that shares nothing changeable with the state, and has `change(x)` for each tensor and array."""
    return _encode(state, name, sys.modules.get("torch"), change)


def unmapped(copy: Any) -> Any:
    """The state again, of what `mapped` has returned. That is used up."""
    return _decode(copy)


def _torch_types(torch: Any) -> tuple[type, ...]:
    return (torch.Tensor, torch.dtype, torch.device, torch.Size)


def _holds_torch(value: Any, torch: Any) -> bool:
    if type(value) in _LEAVES:
        return False
    if isinstance(value, _torch_types(torch)):
        return True
    if isinstance(value, (Mapping, list, tuple, collections.deque)):
        return any(
            _holds_torch(each, torch) for each in (value.values() if isinstance(value, Mapping) else value)
        )
    return False


def _encode(value: Any, where: str, torch: Any, change: Callable[[Any], Any] | None = None) -> Any:
    kind = type(value)
    if kind in _LEAVES:
        return value
    if torch and isinstance(value, _torch_types(torch)):
        return change(value) if change and isinstance(value, torch.Tensor) else value
    if isinstance(value, Mapping):
        return _encode_mapping(value, where, torch, change)
    if isinstance(value, (list, tuple, set, frozenset, collections.deque)):
        items = [
            each if type(each) in _LEAVES else _encode(each, f"{where}[...]", torch, change) for each in value
        ]
        if isinstance(value, list):
            return items
        if isinstance(value, collections.deque):
            return {_TAG: "deque", "items": items, "most": value.maxlen}
        name = next(name for name, container in _CONTAINERS.items() if isinstance(value, container))
        return tuple(items) if torch and name == "tuple" else {_TAG: name, "items": items}
    if numpy := sys.modules.get("numpy"):
        if isinstance(value, numpy.generic):
            return _encode(value.item(), where, torch)
        if isinstance(value, numpy.ndarray) and not value.dtype.hasobject and value.dtype.names is None:
            if change:
                return change(value)
            return {
                _TAG: "array",
                "type": value.dtype.str,
                "shape": [*value.shape],
                "data": value.tobytes() or None,
            }
    raise InputError(
        f"{where} is a {kind.__name__}, which a checkpoint cannot hold, since loading it could run code. Use "
        "tensors, arrays and plain data, or write it to trial.checkpoint_dir yourself."
    )


def _encode_mapping(
    value: Mapping[Any, Any], where: str, torch: Any, change: Callable[[Any], Any] | None
) -> Any:
    encoded = {key: _encode(each, f"{where}[{key!r}]", torch, change) for key, each in value.items()}
    if _TAG in value or any(type(key) not in _LEAVES for key in value):
        return {_TAG: "dict", "items": [[_encode(key, where, torch), each] for key, each in encoded.items()]}
    if isinstance(value, collections.Counter):
        return {_TAG: "counter", "items": encoded}
    # The versions of a module's layers, which torch keeps under no public name.
    if torch and hasattr(value, "_metadata"):
        ordered = collections.OrderedDict(encoded)
        vars(ordered)["_metadata"] = value._metadata
        return ordered
    return encoded


def _decode(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_decode, value))
    if not isinstance(value, dict):
        return value
    for key, each in value.items():
        value[key] = _decode(each)
    tag = value.get(_TAG)
    if tag is None:
        return value
    if tag == "array":
        import numpy

        return numpy.frombuffer(value["data"] or b"", value["type"]).reshape(value["shape"]).copy()
    if tag == "deque":
        return collections.deque(value["items"], value["most"])
    return (_CONTAINERS | {"dict": dict, "counter": collections.Counter})[tag](value["items"])
