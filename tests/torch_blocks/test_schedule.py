import pytest
import torch

from hpod.model.errors import HpodWarning
from hpod.spec.space import Space
from hpod.torch import LRSchedule, MissingValueError, NotInitializedError, Optimizer

CURVES = [
    ("Step", {"step_size": 2, "gamma": 0.5}, [1, 1, 0.5, 0.5, 0.25]),
    ("exponential", {"gamma": 0.5}, [1, 0.5, 0.25, 0.125, 0.0625]),
    ("COSINE", {"T_max": 4}, [1, 0.85355, 0.5, 0.14645, 0]),
    ("warmup", {"warmup_steps": 3}, [0.25, 0.5, 0.75, 1, 1]),
]


def sgd(model, lr=1.0):
    return Optimizer("sgd", lr=lr, momentum=0, weight_decay=0).init(model)


def rates(optimizer, schedule, steps):
    seen = []
    for _ in range(steps):
        seen += schedule.get_last_lr()
        optimizer.step()
        schedule.step()
    return seen


@pytest.mark.parametrize(("name", "values", "curve"), CURVES)
def test_the_curve_continues_after_a_restore(model, saved, name, values, curve):
    optimizer = sgd(model)
    schedule = LRSchedule(name).init(optimizer, **values)
    seen = rates(optimizer, schedule, 2)
    second = sgd(model)
    resumed = LRSchedule(name, optimizer=second, **values).init()
    second.load_state_dict(saved(optimizer))
    resumed.load_state_dict(saved(schedule))
    assert seen + rates(second, resumed, 3) == pytest.approx(curve, abs=1e-5)


@pytest.mark.parametrize(("name", "values", "curve"), CURVES)
def test_an_heir_takes_the_position_and_keeps_its_own_rate(model, saved, name, values, curve):
    parent = sgd(model)
    schedule = LRSchedule(name, **values).init(parent)
    rates(parent, schedule, 3)
    child = sgd(model, lr=2.0)
    inherited = LRSchedule(name, **values).init(child)
    inherited.load_state_dict(saved(schedule))
    assert rates(child, inherited, 2) == pytest.approx([2 * each for each in curve[3:]], abs=1e-4)


@pytest.mark.parametrize("name", [each[0] for each in CURVES])
@pytest.mark.parametrize("unit", [0.0, 1.0])
def test_every_default_space_builds(model, name, unit):
    schedule, optimizer = LRSchedule(name), sgd(model)
    space = Space.from_dict(schedule.get_space())
    assert schedule.init(optimizer, **space.from_unit([unit] * len(space.names))) is schedule
    assert space.names and all(0 < rate <= 1 for rate in rates(optimizer, schedule, 6))


def test_a_class_that_takes_a_metric_over_a_plain_optimizer(model, saved):
    def build():
        optimizer = torch.optim.SGD(model.parameters(), lr=1)
        return LRSchedule(torch.optim.lr_scheduler.ReduceLROnPlateau, patience=0).init(optimizer)

    first, second = build(), build()
    first.step(1.0)
    second.load_state_dict(saved(first))
    second.step(2.0)
    assert second.get_last_lr() == [0.1]


def test_mistakes_have_names(model):
    with pytest.raises(MissingValueError, match=r"init\(optimizer\)"):
        LRSchedule("exponential", gamma=0.5).init()
    with pytest.raises(MissingValueError, match="no value for milestones"):
        LRSchedule(torch.optim.lr_scheduler.MultiStepLR).init(sgd(model))
    with pytest.raises(NotInitializedError, match=r"Optimizer\(SGD\)"):
        LRSchedule("exponential", gamma=0.5).init(Optimizer("sgd"))
    with pytest.raises(NotInitializedError):
        LRSchedule("cosine").step()


def test_override_starts_again_from_the_optimizers_own_rate(model):
    optimizer = sgd(model)
    schedule = LRSchedule("warmup", warmup_steps=3).init(optimizer)
    with pytest.warns(HpodWarning, match="override=True"):
        assert schedule.init(warmup_steps=1) is schedule
    assert schedule.get_last_lr() == [0.25]
    assert rates(optimizer, schedule.init(warmup_steps=1, override=True), 3) == [0.5, 1, 1]
