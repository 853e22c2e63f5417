"""The cache, the metric base, the registries and their built-in entries."""

import collections

import numpy
import pytest
import torch

import hpod.torch as blocks
from hpod.model.errors import HpodWarning, InputError
from hpod.torch import registries


class Counted:
    def __init__(self):
        self.loads = collections.Counter()

    def __len__(self):
        return 5

    def __getitem__(self, index):
        self.loads[index] += 1
        return {"x": (torch.full((25,), float(index)), numpy.zeros(25, numpy.float32))}


def test_the_cache_loads_once_within_its_bound(saved):
    source = Counted()
    cache = blocks.DatasetCache(source, "cpu", max_size="650B")
    for _ in range(2):
        batch = next(iter(torch.utils.data.DataLoader(cache, batch_size=5)))
        assert batch["x"][0][:, 0].tolist() == [0, 1, 2, 3, 4]
    assert source.loads == {0: 1, 1: 1, 2: 1, 3: 2, 4: 2}
    assert cache.cached_bytes == 600 and saved(cache) == {}


def test_cached_or_not_a_sample_is_on_the_device():
    cache = blocks.DatasetCache(Counted(), "meta", max_size="200B")
    assert {each.device.type for index in range(2) for each in cache[index]["x"]} == {"meta"}


def test_the_cache_warns_of_pinning_and_refuses_a_bad_size():
    with pytest.warns(HpodWarning, match="pin_memory=False"):
        blocks.DatasetCache(Counted(), "cuda")
    with pytest.raises(InputError, match="max_size"):
        blocks.DatasetCache(Counted(), max_size="much")


def test_a_metric_without_state_warns_that_it_will_not_resume():
    class Count(blocks.Metric):
        seen = 0

        def update(self):
            self.seen += 1

        def compute(self):
            return self.seen

    with pytest.warns(HpodWarning, match="Count has no state_dict, so it will not resume"):
        state = Count().state_dict()
    with pytest.warns(HpodWarning, match="Count has no load_state_dict"):
        Count().load_state_dict(state)


@pytest.mark.parametrize(
    "kind", ["optimizer", "schedule", "initialization", "dataset", "adversary", "environment"]
)
def test_every_registry_registers_and_gets(kind, monkeypatch):
    register, get = getattr(blocks, f"register_{kind}"), getattr(blocks, f"get_{kind}")
    monkeypatch.setattr(get.__self__, "_registered", {})
    assert all(callable(get(name)) for name in get.__self__.names())
    register("Mine", dict)
    with pytest.warns(HpodWarning, match="override=True"):
        register("mine", list)
    assert get("MINE") is dict
    register("mine", list, override=True)
    assert get("mine") is list
    with pytest.raises(InputError, match=f"no {kind} named 'mina'. Did you mean mine"):
        get("mina")


def test_a_registered_optimizer_brings_its_space(model, monkeypatch):
    monkeypatch.setattr(registries.optimizers, "_registered", {})

    def nesterov(params, lr):
        return torch.optim.SGD(params, lr=lr, momentum=0.9, nesterov=True)

    nesterov.space = {"lr": [0.1, 0.2]}
    blocks.register_optimizer("nesterov", nesterov)
    optimizer = blocks.Optimizer("Nesterov")
    assert optimizer.get_space() == {"lr": "choices([0.1, 0.2])"}
    assert optimizer.init(model, lr=0.1).param_groups[0]["nesterov"]


def test_the_digits_splits_part_the_data_and_hold_every_label():
    splits = [blocks.get_dataset("digits")(name).tensors for name in ("train", "val", "test")]
    assert [len(labels) for _, labels in splits] == [1079, 359, 359]
    assert all(set(labels.tolist()) == set(range(10)) and pixels.max() == 1 for pixels, labels in splits)
    assert len(torch.cat([pixels for pixels, _ in splits]).unique(dim=0)) == 1797
    with pytest.raises(InputError, match="train, val, test"):
        blocks.get_dataset("digits")("validation")


@pytest.mark.parametrize("name", ["fgsm", "PGD"])
def test_an_attack_raises_the_loss_within_its_ball_and_spares_the_model(name):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.BatchNorm1d(16), torch.nn.Linear(16, 3))
    inputs, targets = torch.rand(64, 8), torch.randint(3, (64,))
    with torch.no_grad():
        attacked = blocks.get_adversary(name)(epsilon=0.1)(model, inputs, targets)
    assert (attacked - inputs).abs().max().item() == pytest.approx(0.1, abs=1e-6)
    assert attacked.min() >= 0 and attacked.max() <= 1 and not attacked.requires_grad
    assert model.training and model[0].weight.grad is None and model[1].num_batches_tracked == 0
    loss = torch.nn.functional.cross_entropy
    assert loss(model.eval()(attacked), targets) > loss(model(inputs), targets)


def test_a_seeded_environment_repeats_itself():
    def episode(seed):
        environment = blocks.get_environment("Gymnasium")("CartPole-v1", seed=seed)
        environment.reset()
        return [environment.step(environment.action_space.sample())[0].tolist() for _ in range(5)]

    assert episode(1) == episode(1) != episode(2)
