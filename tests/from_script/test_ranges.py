"""Which options are searched, and over what."""

import pytest

from hpod.local.from_script.options import Option, find_length, find_output, without
from hpod.local.from_script.ranges import propose
from hpod.spec.loading import load_mapping


def option(name, value, **more):
    more.setdefault("type", type(value).__name__)
    return Option(name, f"--{name}", value, aliases=[f"--{name}", *more.pop("aliases", [])], **more)


@pytest.mark.parametrize(
    ("given", "prior"),
    [
        (option("lr", 3e-4), "loguniform(3e-05, 0.003)"),
        (option("lr", 20, type="float"), "loguniform(2.0, 200.0)"),
        (option("optim.learningRate", 0.3), "loguniform(0.03, 1.0)"),
        (option("lr", "0.01"), "loguniform(0.001, 0.1)"),
        (option("r", 0.01, help="The initial learning rate (default: 0.01)"), "loguniform(0.001, 0.1)"),
        (option("weight-decay", 0, type="float"), "[0.0, 1e-05, 0.0001, 0.001, 0.01, 0.1]"),
        (option("max_depth", None, type="int"), "[null, 4, 8, 16]"),
        (option("dropout", 0.0), "uniform(0.0, 0.5)"),
        (option("drop_out", 0.95), "uniform(0.65, 0.95)"),
        (option("momentum", 0.9), "uniform(0.5, 0.98)"),
        (option("momentum", 0.9, low=0.8, high=0.95), "uniform(0.8, 0.95)"),
        (option("gamma", 0.001), "loguniform(0.0001, 0.01)"),
        (option("gamma", 0.99), "uniform(0.95, 0.998)"),
        (option("per_device_train_batch_size", 8), "[4, 8, 16]"),
        (option("batch_size", 1), "[1, 2]"),
        (option("hidden", 64, choices=[64, 256]), "[64, 256]"),
        (option("num_layers", 2), "uniform(1, 4, discrete=True)"),
        (option("optimizer", "sgd", choices=["sgd", "no", "1e3"]), '[sgd, "no", "1e3"]'),
        (option("augment", 1), "[0, 1]"),
        (option("nesterov", False), "[false, true]"),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
def test_a_range_holds_its_default(given, prior):
    proposed = propose(given, [])
    assert proposed.prior == prior
    written = f"choices({prior})" if prior.startswith("[") else prior
    keys = {"minimize": "loss", "space": {"x": written}, "initial": [{"x": proposed.start}]}
    assert load_mapping(keys, needs_code=False).initial == ({"x": proposed.start},)


@pytest.mark.parametrize(
    "given",
    [
        option("seed", 1),
        option("test-batch-size", 1000),
        option("per_device_eval_batch_size", 8),
        option("batch_size", 0),
        option("min_lr", 1e-6),
        option("scheduler.min_lr", 1e-6),
        option("lr_step", 30),
        option("lr", -1.0),
        option("image_width", 224),
        option("depth", 50),
        option("num_workers", 4),
        option("no-cuda", False),
        option("model.prior.lr", 0.1),
        option("patience", 0.5, help="patience before the learning rate falls"),
    ],
    ids=lambda each: each.name,
)
def test_what_is_left_alone(given):
    assert propose(given, []) is None


def test_a_width_stays_divisible_among_the_heads():
    assert propose(option("d_model", 24), [option("num_heads", 8)]).prior == "[24, 48]"


def test_the_length_and_the_output():
    options = [
        option("start_epoch", 1),
        option("warmup_epochs", 5),
        option("steps", 50),
        option("trainer.max_epochs", 10),
        option("checkpoint", "best.pt", help="the model to load"),
        option("save_every", 5),
        option("out", "runs"),
    ]
    assert (find_length(options).name, find_output(options).name) == ("trainer.max_epochs", "out")


def test_the_users_arguments_lose_only_what_the_file_passes():
    passed = [
        option("batch-size", 8, aliases=["-b"]),
        option("lr", 1.0),
        option("bn", True, booleans="--bn/"),
    ]
    given = ["--batch_size", "8", "--lr=1", "--bn", "data", "-b", "8", "--seed", "-1"]
    assert without(given, passed) == ["data", "--seed", "-1"]
