import contextlib
import json
import shutil
from types import SimpleNamespace

import pytest

from tests.dashboard.site import LONG_CHOICES, LONG_NAMES, MARKUP, Site, Tab
from tests.harness import Sandbox

# Neither may reach beyond this machine. Firefox is the stock one, driven over WebDriver BiDi.
_CHROMIUM = [
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
]
_FIREFOX = {"network.dns.disabled": True, "network.trr.mode": 5, "network.proxy.type": 0}
BROWSERS = {
    "chromium": (["chromium", "chromium-browser"], {"args": _CHROMIUM}),
    "firefox": (["firefox-esr", "firefox"], {"channel": "moz-firefox", "firefox_user_prefs": _FIREFOX}),
}

TRAINING = """
    import math

    def tune(config, trial):
        state = {}
        trial.track(state=state)
        if trial.number == 5:
            raise RuntimeError("the loss scale underflowed")
        for step in trial.steps():
            state["step"] = step
            print(f"\\x1b[1mstep {step}\\x1b[0m, half\\r\\x1b[Kstep {step} \\u2713")
            trial.report(loss=abs(math.log10(config["lr"]) + 2) + 1 / step, accuracy=step / 10)

    def trade(config, trial):
        text = config["text"]
        print(text)
        if trial.number == 0:
            raise RuntimeError(text)
        size = config[text]
        return {text: size + (config["constructor"] != text), "speed": size, "odd": math.nan}

    def lucky(config, trial):
        # The search's own 16 runs are flattered, and the deepest networks diverge.
        noise = trial.number % 2 / 50 - 0.4 * (trial.number < 16)
        loss = math.nan if config["depth"] == 5 else 0.5 + config["depth"] / 7 + noise
        for step in trial.steps():
            trial.report(loss=loss + 1 / step, **{f"m{each}": each * 100 for each in range(60)})

    def pair(config, trial):
        noise = trial.number % 2 * config["x"] * 3
        return {"loss": config["x"] + noise, "size": 2 - config["x"] + noise / 2}

    def ask(config, trial):
        lr = trial.suggest_float("lr", 1e-4, 1, log=True)
        return lr + (trial.suggest_categorical("kind", ["a", "b"]) == "a")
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


@pytest.fixture(scope="session")
def seeded(ended):
    """`name` has a baseline and `confirm`, `paired` two objectives and `repeats`, and `asking` no space."""
    box = ended.box
    common = {"searcher": "random", "scheduler": "none", "seed": 1, "isolation": "reuse"}
    lucky = {"name": f"lucky-{box.id}", "run": "train.py:lucky", "minimize": "loss", "trials": 16}
    lucky |= {"max_steps": 3, "confirm": {"top": 2, "seeds": 2}}
    lucky["baseline"] = {LONG_NAMES[0]: 0, LONG_NAMES[1]: 0.1, "depth": 4, "checkpoint": LONG_CHOICES[0]}
    lucky["space"] = dict.fromkeys(LONG_NAMES, "loguniform(1e-6, 1e-2)")
    lucky["space"] |= {"depth": "uniform(1, 5, discrete=True)", "checkpoint": LONG_CHOICES}
    paired = {"name": f"paired-{box.id}", "run": "train.py:pair", "minimize": ["loss", "size"]}
    paired |= {"trials": 4, "repeats": 2, "space": {"x": "uniform(0, 1)"}}
    asking = {"name": f"asking-{box.id}", "run": "train.py:ask", "minimize": "loss", "trials": 4}
    for settings in (lucky, paired, asking):
        box.hpod("run", box.write("experiment.json", json.dumps(settings | common)), "--cpu", "--workers", 2)
    return SimpleNamespace(
        box=box,
        site=ended.site,
        name=lucky["name"],
        trials=box.json("trials", lucky["name"]),
        best=box.json("best", lucky["name"]),
        asking=asking["name"],
        paired=paired["name"],
        pairs=box.json("trials", paired["name"]),
    )


# Not for the session: while Playwright is open, no other test could run an event loop in this thread.
@pytest.fixture(scope="module", params=BROWSERS)
def browser(request):
    programs, options = BROWSERS[request.param]
    if (program := next(filter(None, map(shutil.which, programs)), None)) is None:
        pytest.skip(f"there is no {request.param} on PATH; on Debian .ci/browser installs it")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with (
        sync_playwright() as playwright,
        playwright[request.param].launch(executable_path=program, **options) as launched,
    ):
        yield launched


@contextlib.contextmanager
def _tab(browser, **options):
    with browser.new_context(**options) as context:
        context.set_default_timeout(60_000)
        opened = Tab(context)
        yield opened
        assert opened.problems == []


@pytest.fixture
def tab(browser):
    rights = ["clipboard-read", "clipboard-write"] * (browser.browser_type.name == "chromium")
    with _tab(browser, viewport={"width": 1400, "height": 900}, permissions=rights) as opened:
        yield opened


@pytest.fixture
def phone(browser):
    with _tab(browser, viewport={"width": 390, "height": 780}, has_touch=True) as opened:
        yield opened
