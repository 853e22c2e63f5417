"""The objective and the pattern that are proposed for what scripts print and log."""

import pytest

from hpod.local.from_script.logged import Row, logged_series
from hpod.local.from_script.patterns import Printed
from hpod.local.from_script.printed import printed_series

# In each epoch `e`, `t` and `a` are the training loss and accuracy, and `v` and `w` the held-out ones.
EPOCHS = [
    {"e": 1, "t": 0.91, "a": 0.61, "v": 0.95, "w": 0.55},
    {"e": 2, "t": 0.52, "a": 0.82, "v": 0.66, "w": 0.77},
    {"e": 3, "t": 0.23, "a": 0.93, "v": 0.47, "w": 0.88},
]


def found(each_epoch, before="", after="", options=()):
    text = "\n".join([before, *(each_epoch.format(**each) for each in EPOCHS), after])
    return printed_series([Printed(each, 1) for each in text.splitlines()], options)


@pytest.mark.parametrize(
    ("each_epoch", "name", "pattern", "of"),
    [
        ("epoch {e} loss={t} val_loss={v} test_acc={a}", "val_loss", "val_loss={float}", "v"),
        (
            "Epoch: {e:04d} loss_train: {t} loss_val: {v} acc_val: {w} time: 0.1s",
            "acc_val",
            "acc_val: {float}",
            "w",
        ),
        ("| epoch {e:3d} | time: 1.20s | valid loss {v:5.2f} | lr 20", "val_loss", "valid loss {float}", "v"),
        ("train Loss: {t} Acc: {a}\nval Loss: {v} Acc: {w}", "val_loss", "val Loss: {float}", "v"),
        ("Train: n=5, acc {a}\nValidation: n=5, acc {w}", "val_acc", "Validation: n={_}, acc {float}", "w"),
        (
            "Train Epoch: {e} [0/600 (0%)]\tLoss: {t}\n"
            "Test set: Average loss: {v}, Accuracy: 9{e}/100 (9{e}%)",
            "test_loss",
            "Test set: Average loss: {float}",
            "v",
        ),
        (
            "{{'loss': '{t}', 'grad_norm': '2'}}\n{{'eval_loss': '{v}', 'eval_runtime': '0.1'}}",
            "eval_loss",
            "'eval_loss': {float}",
            "v",
        ),
        ('{{"epoch": {e}, "train/acc": {a}, "val/acc": {w}}}', "val/acc", '"val/acc": {float}', "w"),
        (
            "5/5 - 0s - 2ms/step - accuracy: {a} - loss: {t} - val_accuracy: {w} - val_loss: {v}",
            "val_accuracy",
            "val_accuracy: {float}",
            "w",
        ),
        (
            "[{e}]\tvalidation_0-rmse:{t}\tvalidation_1-rmse:{v}",
            "validation_1-rmse",
            "validation_1-rmse:{float}",
            "v",
        ),
        (
            "[2026-01-02 10:00:0{e},123][main][INFO] - dev F1 tensor({w}, device='cpu')",
            "val_f1",
            "dev F1 {float}",
            "w",
        ),
        (
            "Accuracy on the 500 validation images: {w}",
            "val_accuracy",
            "Accuracy on the {_} validation images: {float}",
            "w",
        ),
        ("Validation loss after epoch {e}: {v}", "val_loss", "Validation loss after epoch {_}: {float}", "v"),
        ("after {e}00 steps val loss {v}", "val_loss", "val loss {float}", "v"),
        ("val_loss={v}\nnew best val_loss={v}", "val_loss", "val_loss={float}", "v"),
        ("val Acc@5 {a} val Acc@1 {w}", "val_acc1", "val Acc@1 {float}", "w"),
        ("valLoss: {v} bestValAcc: {a}", "valLoss", "valLoss: {float}", "v"),
        ("policy_loss={t} episodic_return=[{w}]", "episodic_return", "episodic_return={float}", "w"),
        ("Episode {e}\tLast reward: {a}\tAverage reward: {w}", "reward", "Average reward: {float}", "w"),
        ("Test: [0/2] acc {t}\nTest: [1/2] acc {a}\n * accuracy {w}", "accuracy", "accuracy {float}", "w"),
        (
            "epoch {e} batch 0 loss {a}\nepoch {e} batch 1 loss {t}\nepoch {e} mean loss {v}",
            "loss",
            "mean loss {float}",
            "v",
        ),
    ],
)
def test_the_objective_of_a_line(each_epoch, name, pattern, of):
    best = found(each_epoch)[0]
    assert (best.name, best.pattern) == (name, pattern)
    assert best.values == [each[of] for each in EPOCHS]
    assert best.meaning.maximize == (of == "w")


def test_a_tables_column():
    best = found("{e}  {t}  {v}  00:01", before="epoch  train_loss  valid_loss  time")[0]
    assert (best.name, best.pattern, best.values) == ("valid_loss", "{_} {_} {float}", [0.95, 0.66, 0.47])


def test_a_closing_test_line_is_not_matched():
    best = found("epoch {e} accuracy {w}", after="final accuracy 0.5")[0]
    assert (best.pattern, len(best.values)) == ("epoch {_} accuracy {float}", 3)


def test_the_mean_of_the_folds_is_preferred_to_a_fold():
    best = found("fold {e} validation accuracy: {a}", after="mean accuracy: 0.79")[0]
    assert best.values == [0.79]


def test_settings_and_messages_are_no_metrics():
    noise = (
        "Namespace(lr=0.1, val_error=0.25, loss_scale=128.0)\nHTTP error 404\nprecision: 32\n"
        "Map: 100%|####| 8/8\ntime cost: 3.2\nreturn code 0"
    )
    assert found("step {e}", before=noise, options={"val_error"}) == []


def test_a_negated_error_is_maximised():
    assert found("cv neg_mean_squared_error: -{v}")[0].meaning.maximize
    assert not found("val negative log likelihood {v}")[0].meaning.maximize


def test_a_diverged_run_still_gives_its_pattern():
    assert found("val_loss=nan step {e}")[0].pattern == "val_loss={float}"


def best_logged(*rows):
    return min(logged_series(rows), key=lambda each: each.rank).name


def test_logged_names():
    names = {"losses/value_loss": 1, "charts/episodic_length": 9, "charts/episodic_return": 9, "lr": 1}
    assert best_logged(Row("tensorboard", names)) == "charts/episodic_return"
    assert best_logged(Row("wandb", {"val_kl_loss": 1, "val_loss": 2, "test_acc": 1})) == "val_loss"


def test_writers_that_share_a_tag_are_told_apart_by_their_folders():
    rows = [Row("tensorboard", {"loss": 1.0}, 1, folder) for folder in ("train", "val")]
    assert best_logged(*rows) == "val/loss"
