import json
import shutil
from types import SimpleNamespace

import pytest

from tests.dashboard.site import MARKUP, Site, Tab
from tests.harness import Sandbox

TRAINING = """
    import math

    def tune(config, trial):
        state = {}
        trial.track(state=state)
        if trial.number == 5:
            raise RuntimeError("the loss scale underflowed")
        for step in trial.steps():
            state["step"] = step
            print(f"\\x1b[1mstep {step}\\x1b[0m, half\\rstep {step} \\u2713")
            trial.report(loss=abs(math.log10(config["lr"]) + 2) + 1 / step, accuracy=step / 10)

    def trade(config, trial):
        text = config["text"]
        print(text)
        if trial.number == 0:
            raise RuntimeError(text)
        size = config[text]
        return {text: size + (config["constructor"] != text), "speed": size, "odd": math.nan}
"""


@pytest.fixture(scope="session")
def ended(tmp_path_factory, shared_broker):
    """Two experiments: `tuned` stops trials early; `traded` has two objectives and odd names."""
    box = Sandbox(tmp_path_factory.mktemp("dashboard"), shared_broker.home)
    box.write("train.py", TRAINING)
    common = {"searcher": "random", "seed": 1, "isolation": "reuse"}
    tuned = {"name": f"tuned-{box.id}", "run": "train.py:tune", "minimize": "loss", "trials": 24}
    tuned |= {"max_steps": 9, "scheduler": {"name": "asha", "factor": 3}, "config": {"decay": 1.0}}
    tuned["space"] = {
        "lr": "loguniform(1e-5, 1)",
        "kind": ["adam", "sgd"],
        "momentum": {"prior": "uniform(0, 1)", "when": 'kind == "sgd"'},
    }
    traded = {"name": f"traded-{box.id}", "run": "train.py:trade", "minimize": MARKUP, "maximize": "speed"}
    traded |= {"trials": 10, "retries": 0, "config": {"text": MARKUP}}
    traded["space"] = {MARKUP: "uniform(1, 2)", "constructor": [MARKUP, True, "true"]}
    try:
        site = Site(box)
        for settings in (tuned, traded):
            file = box.write("experiment.json", json.dumps(settings | common))
            box.hpod("run", file, "--cpu", "--workers", 2)
        trials = box.json("trials", tuned["name"])
        best = min((each for each in trials if each["score"]), key=lambda each: each["score"])
        yield SimpleNamespace(
            box=box, site=site, tuned=tuned["name"], traded=traded["name"], trials=trials, best=best
        )
    finally:
        box.close()


# Not for the session: while Playwright is open, no other test could run an event loop in this thread.
@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("there is no chromium on PATH; on Debian .ci/browser installs it")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    offline = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", *offline]) as launched,
    ):
        yield launched


@pytest.fixture
def tab(browser):
    rights = ["clipboard-read", "clipboard-write"]
    with browser.new_context(viewport={"width": 1400, "height": 900}, permissions=rights) as context:
        context.set_default_timeout(60_000)
        opened = Tab(context)
        yield opened
        assert opened.problems == []
