"""W&B's own client, offline, in a network namespace that has only loopback."""

import pytest

from hpod.model.progress import Scoring
from hpod.runtime import wandb_setup
from hpod.runtime.job import Job
from tests.isolation import isolated
from tests.listen.scripts import rehearse, script

slow = pytest.mark.slow
needs_mongod = pytest.mark.usefixtures("shared_broker")  # which installs it while there is a network


@slow
@needs_mongod
def test_an_imported_sweep_tunes_the_script_and_stops_it_as_hyperband_would(own):
    job = script(
        own,
        """
        import wandb

        with wandb.init(config={"lr": 0.5, "epochs": 4}, dir=OUTSIDE) as run:
            wandb.config.update({"lr": 0.7}, allow_val_change=True)
            for epoch in range(1, wandb.config.epochs + 1):
                run.log({"batch": 1, "picture": wandb.Histogram([1, 2]), "text": "3"}, step=500 * epoch)
                wandb.log({"val": {"loss": wandb.config.lr / epoch}}, step=500 * epoch)
        note(lr=run.config["lr"])
        """,
    )
    own.write(
        "sweep.yaml",
        """
        name: sweep
        program: train.py
        method: grid
        metric: {name: val.loss}
        early_terminate: {type: hyperband, min_iter: 2}
        parameters: {lr: {values: [1e-5, 0.25]}}
        """,
    )
    own.write("imported.yaml", own.hpod("import", "sweep.yaml").stdout)
    _, trials, first, status = isolated(
        own,
        "run imported.yaml --cpu --workers 1",
        "trials sweep --sort number --json",
        "show sweep 0 --json",
        "status sweep --json",
    )
    assert [(each["state"], each["step"], each["score"]) for each in trials] == [
        ("completed", 4, 1e-5 / 4),
        ("stopped", 2, 0.125),
    ]
    assert first["history"][0]["metrics"] == {"batch": 1, "val.loss": 1e-5}
    assert [each["lr"] for each in job.notes()] == [1e-5]
    assert not status["warnings"]
    assert [b"val" in each.read_bytes() for each in own.folder.glob("wandb/offline-*/*.wandb")] == [True] * 2


@slow
@needs_mongod
def test_each_trial_of_a_reused_process_has_a_run_of_its_own(own):
    code = """
        import wandb

        def train():
            wandb.init(config={"x": 0})
            wandb.log({"loss": wandb.config.x})

        wandb.agent(wandb.sweep({"method": "grid"}), train)
        """
    keys = {"space": {"x": "grid([1, 2])"}, "trials": 2, "isolation": "reuse"}
    job = script(own, code, listen="wandb", command=None, run="train.py:train", **keys)
    _, trials = isolated(own, f"run {job.file} --cpu --workers 1", f"trials {job.name} --sort number --json")
    assert [(each["step"], each["score"]) for each in trials] == [(1, 1), (1, 2)]


@slow
@pytest.mark.parametrize("mode", ["offline", "disabled"])
def test_the_config_holds_the_trials_values_however_it_is_read(own, mode):
    code = f"""
        import wandb

        def train():
            wandb.login()
            run = wandb.init(config={{"net": {{"depth": 1, "width": 8}}, "data.size": 1}}, mode="{mode}")
            run.config.prior = "own"
            run.config.update({{"prior": "own"}})
            assert run.config.net == {{"depth": 3, "width": 8}}
            assert run.config["net.depth"] == run.config.get("net.depth") == 3
            assert dict(run.config.items())["data.size"] == run.config.as_dict()["data.size"] == 5
            assert run.config.prior == "no"
            run.summary["loss"] = 0
            run.summary.loss = 7
            run.summary.update({{"loss": 2}})
            run.finish()

        wandb.agent(wandb.sweep({{"method": "grid"}}), function=train, count=50)
        """
    config = {"net": {"depth": 3}, "data": {"size": 5}, "prior_": "no"}
    seen = rehearse(own, code, listen="wandb", command="python train.py", config=config)
    assert (seen["outcome"], seen["scores"], seen["numbers"]) == ("completed", {"loss": 2}, [1])
    assert seen["received"] == {"net.depth": 3, "data.size": 5, "prior": "no"}
    assert not seen["warnings"]


@slow
def test_defined_metrics_give_the_steps_and_the_name_of_a_summary(own):
    code = """
        import numpy, wandb

        wandb.init()
        wandb.define_metric("val/*", step_metric="epoch", summary="min")
        for epoch in range(3):
            wandb.log({"batch": 1, "row": numpy.arange(3)})
            wandb.log({"val/loss": numpy.float32(epoch + 1)}, commit=False)
            wandb.log({"epoch": 10 * epoch})
        """
    seen = rehearse(own, code, listen="wandb", minimize="val/loss.min")
    assert (seen["scores"], seen["numbers"]) == ({"val/loss.min": 1}, [0, 10, 20])


@slow
def test_folds_that_are_taken_out_of_the_sweep_do_not_count(own):
    code = """
        import wandb

        whole = wandb.init()
        del os.environ["WANDB_SWEEP_PARAM_PATH"]
        for loss in (1, 3):
            with wandb.init(reinit="create_new") as fold:
                fold.log({"loss": loss})
        whole.log({"loss": 2})
        """
    seen = rehearse(own, code, listen="wandb")
    assert (seen["scores"], seen["numbers"], seen["warnings"]) == ({"loss": 2}, [1], [])


@slow
@pytest.mark.parametrize(("early", "late"), [("import hpod", ""), ("", "import hpod")])
def test_a_program_that_logs_and_reports_counts_once(own, early, late):
    code = f"""
        import wandb
        {early}

        wandb.init(config={{"lr": 0.5}})
        for epoch in (1, 2, 3):
            wandb.log({{"loss": wandb.config.lr / epoch}})
            {late}
            hpod.report(loss=wandb.config.lr / epoch, seen=wandb.config.lr)
        """
    seen = rehearse(own, code, listen="wandb", config={"lr": 6}, stop="seen < 0")
    assert (seen["outcome"], seen["scores"], seen["numbers"]) == ("completed", {"loss": 2}, [1, 2, 3])
    assert not seen["warnings"]


@slow
@pytest.mark.parametrize(
    ("start", "command", "warning"),
    [
        ("wandb.init(config=own)", "python train.py {args}", "values of its own"),
        ("wandb.init(); wandb.config = own", "python train.py {args}", "values of its own"),
        ("wandb.init()", "python train.py", "passes no parameters"),
    ],
)
def test_a_program_that_never_gets_the_values_is_told_of(own, start, command, warning):
    code = f"import wandb; own = {{'lr': 0.5}}; {start}; wandb.log({{'loss': own['lr']}})"
    seen = rehearse(own, code, listen="wandb", command=command, config={"lr": 0.1})
    assert [warning in each for each in seen["warnings"]] == [True]


@slow
def test_a_model_in_the_runs_folder_is_kept_and_tensorboard_can_be_synced(own):
    code = """
        import wandb

        run = wandb.init(sync_tensorboard=True)
        from tensorboardX import SummaryWriter

        SummaryWriter(write_to_disk=False).add_scalar("loss", 3, 10)
        Path(run.dir, "model.pt").write_text("weights")
        """
    seen = rehearse(own, code, listen="wandb")
    assert (seen["numbers"], seen["scores"]) == ([10], {"loss": 3})
    assert [each["name"] for each in seen["files"]] == ["wandb-files/model.pt"]


@slow
def test_the_reason_of_a_failure_is_the_scripts_and_not_wandbs_last_line(own):
    seen = rehearse(own, "import wandb; wandb.init(); wandb.log({'loss': 1}); 1 / 0", listen="wandb")
    assert seen["reason"].endswith("ZeroDivisionError: division by zero")


@pytest.mark.parametrize(
    ("env", "logins", "mode"),
    [
        ({}, None, "offline"),
        ({}, "machine example.org login a password b", "offline"),
        ({}, "machine api.wandb.ai login a password b", None),
        ({"WANDB_BASE_URL": "https://example.org"}, "machine example.org login a password b", None),
        ({"WANDB_API_KEY": "made up"}, None, None),
        ({"WANDB_MODE": "online"}, None, None),
    ],
)
def test_only_a_user_without_an_account_is_put_offline(tmp_path, env, logins, mode):
    if logins:
        (tmp_path / "netrc").write_text(logins)
    job = Job(Scoring(()), folder=str(tmp_path), listen="wandb")
    assert wandb_setup.environment(job, env | {"NETRC": str(tmp_path / "netrc")}).get("WANDB_MODE") == mode
