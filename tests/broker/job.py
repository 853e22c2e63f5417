"""An experiment whose trials are slow, and save at each step, while their worker's PACE file exists."""

from tests.broker import onlooker

STEPS = 200


def write(sandbox, trials):
    sandbox.write("parts/__init__.py", "def add(total, step, x):\n    return total + step * x\n")
    sandbox.write(
        "train.py",
        """
        import os, time
        from parts import add

        def train(config, trial):
            state, first = {"total": 0}, None
            trial.track(state=state)
            for step in trial.steps():
                first = first or step
                paced = os.path.exists(os.environ.get("PACE", ""))
                time.sleep(0.3 * paced)
                state["total"] = add(state["total"], step, config["x"])
                trial.report(total=state["total"], first=first, checkpoint=paced)
            print("done with", config["x"])
        """,
    )
    settings = f"name: job\nrun: train.py:train\nmaximize: total\nmax_steps: {STEPS}\nscheduler: none\n"
    return sandbox.write(
        "job.yaml", f"{settings}retries: 0\nspace:\n  x: grid({list(range(1, trials + 1))})\n"
    )


def pace(sandbox):
    """Slow down the trials of this sandbox's workers. Unlink the result to let them finish."""
    file = sandbox.folder / "pace"
    file.touch()
    sandbox.env["PACE"] = str(file)
    return file


def await_progress(sandbox, running=1, attempts=1, past=2):
    return onlooker.ask(
        sandbox, onlooker.trials_in, state="running", count=running, attempts=attempts, past=past
    )


def await_queued(sandbox, count):
    """Trials that have run, and wait to go on."""
    return onlooker.ask(sandbox, onlooker.trials_in, state="queued", count=count)


def assert_complete(sandbox, count):
    """Exactly the trials ordered, each with each step once and the sum that only an unbroken state gives."""
    found = onlooker.ask(sandbox, onlooker.outcome)
    assert sorted((each["params"]["x"], each["state"]) for each in found) == [
        (x, "completed") for x in range(1, count + 1)
    ]
    for trial in found:
        expected = [(step, trial["params"]["x"] * step * (step + 1) // 2) for step in range(1, STEPS + 1)]
        assert [(each["step"], each["metrics"]["total"]) for each in trial["history"]] == expected
    return found


def resumed(trial):
    """Whether its last attempt began from a checkpoint."""
    return trial["last"]["first"] > 1
