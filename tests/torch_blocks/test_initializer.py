import pytest
import torch

from hpod.model.errors import HpodWarning
from hpod.spec.space import Space
from hpod.torch import Initializer, MissingValueError


def weights(name, seed):
    layer, initializer = torch.nn.Linear(200, 200), Initializer(name, seed=seed)
    values = Space.from_dict(initializer.get_space()).from_unit([0.5])
    assert initializer.init(layer, **values) is initializer
    assert not layer.bias.any()
    return layer.weight


@pytest.mark.parametrize(
    ("name", "variance"),
    [("Xavier", 1), ("xavier_normal", 1), ("kaiming", 2), ("KAIMING_NORMAL", 2), ("orthogonal", 1)],
)
def test_the_seed_decides_and_the_variance_is_the_methods(name, variance):
    assert torch.equal(weights(name, 1), weights(name, 1))
    assert not torch.equal(weights(name, 1), weights(name, 2))
    assert weights(name, 0).var().item() * 200 == pytest.approx(variance, rel=0.05)


def test_a_seed_leaves_the_global_generator_alone(model):
    state = torch.get_rng_state()
    Initializer("orthogonal", gain=1).init(model, seed=3)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.allclose(model.weight @ model.weight.T, torch.eye(2), atol=1e-5)


def test_a_class_fills_only_what_is_meant():
    class Constant:
        space = {"value": "uniform(0, 1)"}  # noqa: RUF012

        def __init__(self, value):
            self.value = value

        def __call__(self, weight):
            weight.fill_(self.value)

    frozen = torch.nn.Linear(2, 2).requires_grad_(False)
    kept = torch.nn.Sequential(torch.nn.Embedding(3, 2), torch.nn.BatchNorm1d(2), frozen)
    filled = torch.nn.ModuleList([torch.nn.Conv2d(1, 1, 2), torch.nn.GRU(2, 2)])
    before = [each.clone() for each in kept.parameters()]
    initializer = Initializer(Constant)
    assert initializer.get_space() == {"value": "uniform(0, 1)"}
    initializer.init(torch.nn.ModuleList([kept, filled]), value=0.5)
    assert all(map(torch.equal, before, kept.parameters()))
    assert all((each == 0.5 * ("weight" in name)).all() for name, each in filled.named_parameters())


def test_restored_weights_are_not_wiped_without_override(model, saved):
    resumed = Initializer("xavier", gain=1)
    resumed.load_state_dict(saved(Initializer("xavier", gain=1).init(model)))
    before = model.weight.clone()
    with pytest.warns(HpodWarning, match="override=True"):
        assert resumed.init(model) is resumed
    assert torch.equal(model.weight, before)
    resumed.init(model, override=True)
    assert not torch.equal(model.weight, before)


def test_mistakes_have_names(model):
    with pytest.raises(MissingValueError, match=r"init\(model\)"):
        Initializer("xavier", gain=1).init()
    with pytest.raises(MissingValueError, match="no value for gain"):
        Initializer("xavier").init(model)
