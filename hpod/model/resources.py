"""What a trial asks of a machine."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Resources:
    gpus: float | None = None  # None: whatever the worker's group gives; else 0, a fraction or a count
    gpu_memory_bytes: int | None = None
    cpus: float | None = None
    distributed: bool = False
    processes: int | None = None  # of a distributed trial; None: one per GPU
