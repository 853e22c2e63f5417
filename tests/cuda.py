"""This machine, for the tests marked `gpu`."""

import os

import pytest

from hpod.devices.discovery import discover
from hpod.devices.torch_child import ask_torch


def cuda_machine():
    found = discover(None, False, os.environ)
    if found.backend != "cuda" or not found.devices:
        pytest.skip("needs a CUDA device, and NVML finds none")
    if not ask_torch("answer = torch.version.cuda", os.environ):
        pytest.skip("needs a build of torch with CUDA")
    return found
