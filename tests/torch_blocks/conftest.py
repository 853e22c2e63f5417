import io

import pytest
import torch


@pytest.fixture
def model():
    torch.manual_seed(0)
    return torch.nn.Linear(4, 2)


@pytest.fixture
def saved():
    """An object's state after the trip that a checkpoint makes."""

    def trip(tracked):
        file = io.BytesIO()
        torch.save(tracked.state_dict(), file)
        file.seek(0)
        return torch.load(file, weights_only=True)

    return trip
