"""Each parser, with the real library: the file that is written gives the script what it says."""

import ast
import re

import pytest

from hpod.spec.loading import load_file
from tests.isolation import isolated

pytestmark = pytest.mark.slow

TRAIN = """
def train(epochs, **got):
    print("got", got)
    for epoch in range(int(epochs)):
        print(f"epoch {epoch} train_loss={1 / (epoch + 2):.4f} val_loss={1 / (epoch + 1) + got['lr']:.4f}")
"""


def init(own, script, *arguments):
    path = own.write("train.py", script)
    path.write_text(TRAIN + path.read_text())
    done = own.hpod("init", "--from", "train.py", *arguments)
    assert done.stdout.startswith("hpod will now run `python train.py")
    assert done.stderr == ""
    return load_file(own.project / "experiment.yaml")


def take_in(own, *names):
    """Take the # away from these options, as a user would."""
    file = own.project / "experiment.yaml"
    file.write_text(re.sub(rf"^  # (?=({'|'.join(names)}):)", "  ", file.read_text(), flags=re.MULTILINE))


def got(own, initial=None):
    """What the script gets in a trial."""
    done = own.hpod("try", "experiment.yaml", *(["--set", f"initial={initial}"] if initial else []))
    assert "warning" not in done.stderr
    return ast.literal_eval(re.search("^got (.*)", done.stderr, re.MULTILINE)[1])


def test_argparse(own):
    script = """
    import argparse

    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    parser.add_argument("--lr", type=float, default=0.1, help="step: size # 100%% of\\n it, %(default)s")
    parser.add_argument("-wd", type=float, default=0)
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--nesterov", action="store_true")
    parser.add_argument("--no-augment", dest="augment", action="store_false")
    parser.add_argument("--bias", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--residual", type=bool, default=True)
    parser.add_argument("--amp", type=lambda word: word == "yes", default=True)
    parser.add_argument("--momentum", default=0.9)
    parser.add_argument("--no", default="1e3", help="a\\u2028b: [c")
    parser.add_argument("--api-key", default="hunter2")
    train(**vars(parser.parse_args()))
    """
    settings = init(own, script, "--", "a {b} c", "--lr", "0.02")
    defaults = {"lr": 0.02, "wd": 0, "nesterov": False, "augment": True, "bias": True, "residual": True}
    assert settings.initial == (defaults,)
    assert (settings.max_steps, settings.metrics) == (12, {"val_loss": "val_loss={float}"})
    assert "hunter2" not in (own.project / "experiment.yaml").read_text()
    assert got(own).items() >= {**defaults, "data": "a {b} c", "momentum": 0.9}.items()
    take_in(own, "amp", "no")
    flipped = {"wd": 0.01, "nesterov": True, "augment": False, "bias": False, "residual": False, "amp": False}
    assert got(own, flipped).items() >= {**flipped, "no": "1e3"}.items()


def test_options_on_both_sides_of_a_subcommand(own):
    script = """
    import argparse

    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float, default=0.1)
    parser.add_argument("--augment", action="store_true")
    fit = parser.add_subparsers(required=True).add_parser("fit")
    fit.add_argument("--dropout", type=float, default=0.2)
    train(2, **vars(parser.parse_args()))
    """
    init(own, script, "--", "fit")
    values = {"lr": 0.5, "augment": True, "dropout": 0.4}
    assert got(own, values) == values


def test_click(own):
    script = """
    import click

    @click.command()
    @click.option("--lr", default=0.1)
    @click.option("--epochs", default=2)
    @click.option("--dropout", type=click.FloatRange(0, 0.3), default=0.1)
    @click.option("--optimizer", type=click.Choice(["adam", "sgd"]), default="sgd")
    @click.option("--augment/--plain", default=True)
    @click.option("--nesterov", is_flag=True)
    @click.option("--bias", type=bool, default=True)
    def main(**options):
        train(**options)

    main()
    """
    settings = init(own, script)
    assert settings.space["dropout"].prior.text == "uniform(0, 0.3)"
    defaults = {
        "lr": 0.1,
        "dropout": 0.1,
        "optimizer": "sgd",
        "augment": True,
        "nesterov": False,
        "bias": True,
    }
    assert got(own) == defaults
    flipped = defaults | {"optimizer": "adam", "augment": False, "nesterov": True, "bias": False}
    assert got(own, flipped) == flipped


def test_tyro(own):
    script = """
    import dataclasses
    import tyro

    @dataclasses.dataclass
    class Optimizer:
        learning_rate: float = 0.1
        weight_decay: float | None = None
        nesterov: bool = True

    @dataclasses.dataclass
    class Args:
        optimizer: Optimizer
        num_epochs: int = 2
        anneal_lr: bool = True

    args = tyro.cli(Args)
    own = args.optimizer
    train(args.num_epochs, lr=own.learning_rate, wd=own.weight_decay, flags=(own.nesterov, args.anneal_lr))
    """
    assert init(own, script, "--", "--optimizer.learning_rate", "0.2").max_steps == 2
    assert got(own) == {"lr": 0.2, "wd": None, "flags": (True, True)}
    flipped = {"optimizer.weight-decay": 0.01, "optimizer.nesterov": False, "anneal-lr": False}
    assert got(own, flipped).items() >= {"wd": 0.01, "flags": (False, False)}.items()


def test_hydra(own):
    own.write(
        "conf/config.yaml",
        """
        data: ???
        optimizer: {_target_: torch.optim.SGD, lr: 1, nesterov: true}
        head: {lr: '${optimizer.lr}'}
        trainer: {max_epochs: 5}
        output_dir: runs
        """,
    )
    script = """
    import os
    import hydra

    @hydra.main(config_path="conf", config_name="config", version_base=None)
    def main(config):
        os.makedirs(config.output_dir)
        values = {"lr": config.head.lr, "nesterov": config.optimizer.nesterov, "data": config.data}
        train(config.trainer.max_epochs, **values)

    main()
    """
    settings = init(own, script, "--", "data=digits", "--config-name", "config")
    assert settings.initial == ({"optimizer.lr": 1, "optimizer.nesterov": True},)
    assert settings.max_steps == 5
    assert "output_dir='{trial.checkpoint_dir}/runs'" in settings.command
    flipped = {"optimizer.lr": 0.5, "optimizer.nesterov": False}
    assert got(own, flipped) == {"lr": 0.5, "nesterov": False, "data": "digits"}
    assert sorted(each.name for each in own.project.iterdir()) == ["conf", "experiment.yaml", "train.py"]


def test_hugging_faces_parser(own):
    script = """
    import dataclasses
    from transformers import HfArgumentParser

    @dataclasses.dataclass
    class Arguments:
        model_name: str
        learning_rate: float = 5e-5
        num_train_epochs: float = 3.0
        label_smoothing_factor: float = 0.0
        use_bias: bool = True

    (args,) = HfArgumentParser(Arguments).parse_args_into_dataclasses()
    train(args.num_train_epochs, lr=args.learning_rate, bias=args.use_bias)
    """
    settings = init(own, script, "--", "--model_name", "tiny")
    assert settings.initial == ({"learning_rate": 5e-5, "use_bias": True},)
    assert got(own, {"learning_rate": 1e-4, "use_bias": False}) == {"lr": 1e-4, "bias": False}


def test_a_first_parser_that_picks_out_a_file_of_defaults(own):
    script = """
    import argparse

    first = argparse.ArgumentParser(add_help=False)
    first.add_argument("--preset")
    _, rest = first.parse_known_args()
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float, default=0.1)
    parser.set_defaults(lr=0.3)
    train(2, **vars(parser.parse_args(rest)))
    """
    assert init(own, script, "--", "--preset", "small").initial == ({"lr": 0.3},)


def test_a_subcommand_of_typer(own):
    script = """
    import typer

    app = typer.Typer()

    @app.command()
    def fit(lr: float = 0.1, augment: bool = True, max_depth: int | None = None):
        train(2, lr=lr, augment=augment, max_depth=max_depth)

    @app.command()
    def predict():
        pass

    app()
    """
    assert init(own, script, "--", "fit").initial == ({"lr": 0.1, "augment": True, "max-depth": None},)
    assert got(own, {"lr": 0.5, "augment": False, "max-depth": 4}) == {
        "lr": 0.5,
        "augment": False,
        "max_depth": 4,
    }


def test_the_defaults_in_wandbs_config(own):
    own.write(
        "train.py",
        """
        import wandb

        wandb.init(config={"lr": 0.25, "epochs": 2, "tag": "a"})
        for epoch in range(1, wandb.config.epochs + 1):
            wandb.log({"loss": 0.1, "val": {"loss": wandb.config.lr / epoch}})
        """,
    )
    _, trial = isolated(own, "init --from train.py", 'try experiment.yaml --set initial={"lr":0.5} --json')
    assert (trial["scores"], trial["warnings"]) == ({"val.loss": 0.25}, [])
