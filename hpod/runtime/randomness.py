"""The global random generators of Python, and of NumPy and torch where they are loaded."""

from __future__ import annotations

import random
import sys
from typing import Any


def libraries() -> set[str]:
    # A set's intersection would touch every module's name, and a forked process pays for each page.
    return {each for each in ("numpy", "torch") if each in sys.modules}


def seed(value: int) -> set[str]:
    """Returns the libraries that were there to be seeded."""
    random.seed(value)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(value)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(value)
    return libraries()


def capture() -> dict[str, Any]:
    states: dict[str, Any] = {"python": random.getstate()}
    if numpy := sys.modules.get("numpy"):
        states["numpy"] = numpy.random.get_state(legacy=False)
    if torch := sys.modules.get("torch"):
        states["torch"] = bytes(torch.get_rng_state().tolist())
        if torch.cuda.is_initialized():
            states["cuda"] = bytes(torch.cuda.get_rng_state().tolist())
        if torch.backends.mps.is_available():
            states["mps"] = bytes(torch.mps.get_rng_state().tolist())
    return states


def restore(states: dict[str, Any]) -> None:
    random.setstate(states["python"])
    if "numpy" in states and (numpy := sys.modules.get("numpy")):
        numpy.random.set_state(states["numpy"])
    if "torch" in states and (torch := sys.modules.get("torch")):
        torch.set_rng_state(torch.tensor(list(states["torch"]), dtype=torch.uint8))
        if "cuda" in states and torch.cuda.is_available():
            torch.cuda.set_rng_state(torch.tensor(list(states["cuda"]), dtype=torch.uint8))
        if "mps" in states and torch.backends.mps.is_available():
            torch.mps.set_rng_state(torch.tensor(list(states["mps"]), dtype=torch.uint8))
