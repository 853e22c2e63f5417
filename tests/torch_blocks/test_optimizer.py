import copy

import pytest
import torch

from hpod.model.errors import HpodError, HpodWarning, InputError
from hpod.spec.space import Space
from hpod.torch import MissingValueError, NotInitializedError, Optimizer, UnknownValueError

PLAIN = {"lr": 0.1, "momentum": 0.0, "weight_decay": 0.0}


def update(model, optimizer, factor=1.0):
    optimizer.zero_grad()
    with optimizer.autocast():
        output = model(torch.ones(3, 4, device=model.weight.device))
    optimizer.backward(output.float().square().mean() * factor)
    optimizer.step()
    return output


@pytest.mark.parametrize("name", ["SGD", "adam", "AdamW", "rmsPROP"])
@pytest.mark.parametrize("unit", [0.0, 0.5, 1.0])
def test_every_default_space_builds_and_trains(model, name, unit):
    optimizer = Optimizer(name)
    space = Space.from_dict(optimizer.get_space())
    assert optimizer.init(model.parameters(), **space.from_unit([unit] * len(space.names))) is optimizer
    before = model.weight.clone()
    update(model, optimizer)
    assert type(optimizer.optimizer).__name__.lower() == name.lower()
    assert model.weight.isfinite().all() and not torch.equal(before, model.weight)
    assert optimizer.get_space() == {}


def test_values_bind_at_construction_or_at_init(model):
    optimizer = Optimizer(torch.optim.SGD, momentum=0.9, nesterov=True)
    assert set(optimizer.get_space()) == {"lr", "weight_decay"}
    group = optimizer.init(model, lr=0.3, weight_decay=0).param_groups[0]
    assert (group["lr"], group["momentum"], group["nesterov"]) == (0.3, 0.9, True)


def test_another_class_takes_the_space_that_it_is_given(model):
    optimizer = Optimizer(torch.optim.Adagrad, space={"lr": "uniform(0, 1)"}, params=model.parameters())
    assert optimizer.get_space() == {"lr": "uniform(0, 1)"}
    assert optimizer.init(lr=0.2).param_groups[0]["lr"] == 0.2
    with pytest.raises(UnknownValueError, match="'rate'"):
        Optimizer("sgd", space={"rate": [1, 2]})


def test_an_instance_is_ready(model):
    built = torch.optim.AdamW(model.parameters(), lr=0.25)
    optimizer = Optimizer(built)
    assert optimizer.optimizer is built and optimizer.get_space() == {}
    with pytest.raises(InputError, match="built already"):
        Optimizer(built, lr=1)
    sgd = Optimizer(torch.optim.SGD(model.parameters(), lr=0.25, momentum=0.5))
    group = sgd.init(override=True, lr=0.5).param_groups[0]
    assert (group["lr"], group["momentum"]) == (0.5, 0.5)


def test_mistakes_have_names(model):
    with pytest.raises(MissingValueError, match=r"Optimizer\(SGD\) has no value for momentum, weight_decay"):
        Optimizer("sgd", lr=0.1).init(model.parameters())
    with pytest.raises(MissingValueError, match=r"init\(model.parameters\(\)\)"):
        Optimizer("sgd", **PLAIN).init()
    with pytest.raises(UnknownValueError, match="Did you mean momentum"):
        Optimizer("sgd", momentun=0.9)
    with pytest.raises(NotInitializedError, match="Call init"):
        Optimizer("sgd").step()
    with pytest.raises(InputError, match="Did you mean adam"):
        Optimizer("adan")
    with pytest.raises(InputError, match="name or class, got 3"):
        Optimizer(3)


def test_a_second_init_needs_override(model):
    optimizer = Optimizer("sgd", **PLAIN).init([{"params": model.parameters()}])
    first = optimizer.optimizer
    with pytest.warns(HpodWarning, match="override=True"):
        assert optimizer.init(lr=0.5) is optimizer
    assert optimizer.optimizer is first and optimizer.hyperparameters["lr"] == 0.1
    assert optimizer.init(lr=0.5, override=True) is optimizer
    assert optimizer.param_groups[0]["lr"] == 0.5 and len(optimizer.param_groups[0]["params"]) == 2


@pytest.mark.parametrize("half", [False, True])
def test_a_restored_optimizer_continues_identically(model, saved, half):
    values = {"lr": 0.1, "weight_decay": 0, "half": half, "dynamic_loss_scale": True, "scale_window": 2}
    optimizer = Optimizer("adam", **values).init(model)
    for _ in range(3):
        update(model, optimizer)
    twin = copy.deepcopy(model)
    resumed = Optimizer("adam", **values).init(twin)
    resumed.load_state_dict(saved(optimizer))
    update(model, optimizer)
    update(twin, resumed)
    assert torch.equal(model.weight, twin.weight)
    assert resumed.loss_scale == optimizer.loss_scale == (4 if half else 1)


def test_an_overflow_lowers_the_loss_scale_and_skips_the_update(model):
    optimizer = Optimizer("sgd", half=True, loss_scale=1024, dynamic_loss_scale=True, **PLAIN).init(model)
    before = model.weight.clone()
    assert update(model, optimizer, factor=1e6).dtype == torch.float16
    assert optimizer.skipped and optimizer.loss_scale == 512 and torch.equal(model.weight, before)
    update(model, optimizer)
    assert not optimizer.skipped and optimizer.loss_scale == 512 and not torch.equal(model.weight, before)


def test_the_scale_moves_by_its_factor_within_its_bounds(model):
    bounds = {"loss_scale": 16, "min_loss_scale": 2, "max_loss_scale": 40, "scale_factor": 4}
    optimizer = Optimizer("sgd", **PLAIN).init(
        model, half=True, dynamic_loss_scale=True, scale_window=2, **bounds
    )
    scales = []
    for factor in (1e9, 1e9, 1e9, 1, 1, 1, 1, 1, 1):
        update(model, optimizer, factor)
        scales.append(optimizer.loss_scale)
        assert optimizer.skipped == (factor > 1)
    assert scales == [4, 2, 2, 2, 8, 8, 32, 32, 40]


def test_a_fixed_scale_stays_and_does_not_change_the_update(model):
    twin = copy.deepcopy(model)
    optimizer = Optimizer("sgd", half=True, loss_scale=64, scale_window=1, **PLAIN).init(model)
    update(model, optimizer, factor=1e9)
    assert optimizer.skipped and optimizer.loss_scale == 64
    update(model, optimizer)
    update(twin, Optimizer("sgd", **PLAIN).init(twin))
    assert optimizer.loss_scale == 64 and torch.allclose(model.weight, twin.weight, atol=1e-3)


def test_clipping_sees_the_true_gradients(model):
    optimizer = Optimizer("sgd", half=True, loss_scale=64, **PLAIN).init(model)
    before = model.bias.clone()
    optimizer.backward(model.bias[0] * 3)
    assert optimizer.clip_grad_norm(1.0).item() == pytest.approx(3)
    optimizer.step()
    assert (before - model.bias)[0].item() == pytest.approx(0.1, rel=1e-4)


def test_half_precision_explains_misuse(model):
    optimizer = Optimizer("sgd", half=True, **PLAIN).init(model)
    model(torch.ones(4)).sum().backward()
    with pytest.raises(HpodError, match=r"optimizer.backward\(loss\)"):
        optimizer.step()
    with pytest.raises(InputError, match="scale_factor must be a number above 1"):
        Optimizer("sgd", scale_factor=1)
    with pytest.raises(InputError, match="outside min_loss_scale"):
        Optimizer("sgd", min_loss_scale=8)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_an_overflow_on_a_gpu(model):
    model.cuda()
    optimizer = Optimizer("sgd", half=True, loss_scale=1024, dynamic_loss_scale=True, **PLAIN).init(model)
    before = model.weight.clone()
    assert update(model, optimizer, factor=1e6).dtype == torch.float16
    assert optimizer.skipped and optimizer.loss_scale == 512 and torch.equal(model.weight, before)
