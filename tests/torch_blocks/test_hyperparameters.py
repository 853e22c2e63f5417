import pytest

from hpod.model.errors import InputError
from hpod.spec.loading import load_mapping
from hpod.torch import (
    HyperParameters,
    Initializer,
    LRSchedule,
    MissingValueError,
    Optimizer,
    UnknownValueError,
)

SPACE = {"lr": "loguniform(1e-4, 1)", "kind": ["a", "b"]}


def test_bound_values_leave_the_space():
    values = HyperParameters(SPACE, lr=0.1)
    assert (values.missing(), values.get_space()) == (["kind"], {"kind": 'choices(["a", "b"])'})
    assert values.bind(kind="a").values() == {"lr": 0.1, "kind": "a"}
    assert values["lr"] == 0.1


def test_an_unknown_name_is_refused_and_binds_nothing():
    values = HyperParameters(SPACE)
    with pytest.raises(UnknownValueError, match=r"no hyperparameter 'kinds'\. Did you mean kind"):
        values.bind(lr=1, kinds="a")
    assert values.values(strict=False) == {}


def test_it_says_what_is_missing():
    with pytest.raises(MissingValueError, match="no value for lr, kind"):
        HyperParameters(SPACE).values()
    with pytest.raises(MissingValueError, match="no value for lr"):
        HyperParameters(SPACE)["lr"]


def test_a_bad_prior_is_named():
    with pytest.raises(InputError, match="The prior of lr: loguniform needs bounds above 0"):
        HyperParameters({"lr": "loguniform(0, 1)"})


def test_a_restored_state_does_not_replace_own_values():
    child = HyperParameters(SPACE, lr=0.5)
    child.load_state_dict(HyperParameters(SPACE, lr=0.1, kind="b").state_dict())
    assert child.values() == {"lr": 0.5, "kind": "b"}


def test_the_blocks_spaces_compose():
    def space():
        return {
            "optimizer": Optimizer("sgd", weight_decay=0).get_space(),
            "schedule": LRSchedule("cosine", T_max=10).get_space(),
            "init": Initializer("kaiming").get_space(),
        }

    settings = load_mapping({"command": "true", "minimize": "loss", "space": space})
    assert settings.space.names == ("optimizer.lr", "optimizer.momentum", "init.mode")
