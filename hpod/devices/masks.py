"""Lists of devices as text: an inherited visibility variable, and `--devices`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from hpod.model.errors import InputError

CUDA_MASK = "CUDA_VISIBLE_DEVICES"
HIP_MASK = "HIP_VISIBLE_DEVICES"
ROCR_MASK = "ROCR_VISIBLE_DEVICES"

_INDEX = re.compile(r"[0-9]{1,4}")
_ID = re.compile(r"(GPU|MIG)-[0-9A-Za-z][0-9A-Za-z/-]*")
_RANGE = re.compile(r"(?:cuda:)?([0-9]{1,3})(?:-([0-9]{1,3}))?")


@dataclass(frozen=True)
class Mask:
    variable: str
    text: str
    entries: tuple[str, ...]  # those that the driver would honour

    def __str__(self) -> str:
        return f"{self.variable}={self.text!r}"


def read_mask(environ: Mapping[str, str], *variables: str) -> Mask | None:
    """The first of these variables that is set, read by CUDA's rules.

    An invalid entry, such as `-1` or Slurm's `NoDevFiles`, ends the list; so does a change between
    indices and ids. A duplicate hides every device.
    """
    variable = next((name for name in variables if name in environ), None)
    if variable is None:
        return None
    words = [word.strip() for word in environ[variable].split(",")]
    form = _INDEX if _INDEX.fullmatch(words[0]) else _ID
    entries = []
    for word in words:
        if not form.fullmatch(word):
            break
        entries.append(str(int(word)) if form is _INDEX else word)
    return Mask(variable, environ[variable], tuple(entries) if len(set(entries)) == len(entries) else ())


def parse_named(text: str) -> list[str]:
    """The indices and ids in a `--devices` value, with ranges written out."""
    entries = []
    for word in re.sub(r"\s*-\s*", "-", text).replace(",", " ").split() or [text]:
        if _ID.fullmatch(word):
            entries.append(word)
            continue
        match = _RANGE.fullmatch(word)
        indices = range(int(match[1]), int(match[2] or match[1]) + 1) if match else ()
        if not indices:
            raise InputError(
                f"--devices: {word!r} is not a device. Give indices (0,1), a rising range (0-3), "
                "or GPU- or MIG- ids from `nvidia-smi -L`; for no GPU, use --cpu."
            )
        entries.extend(str(index) for index in indices)
    return entries
