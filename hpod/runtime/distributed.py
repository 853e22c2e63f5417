"""Joining the ranks of one attempt into torch's default process group."""

from __future__ import annotations

import functools
import importlib.util
from typing import Any

from hpod.runtime.job import Job


def join(job: Job) -> None:
    if importlib.util.find_spec("torch") is None:
        return
    import torch

    on_gpu = job.has_gpu and torch.cuda.is_available()
    if on_gpu:
        torch.cuda.set_device(job.rank)
    original = torch.distributed.init_process_group
    original("nccl" if on_gpu else "gloo")

    # Code written for torchrun makes this call itself, and torch refuses a second one.
    @functools.wraps(original)
    def unless_joined(*arguments: Any, **options: Any) -> None:
        if not torch.distributed.is_initialized():
            original(*arguments, **options)

    torch.distributed.init_process_group = unless_joined
