"""How long the dashboard's experiment page takes to become usable with many trials.

    python benchmarks/dashboard.py [--trials 10000] [--runs 5] [--keep FOLDER]

The trials really run, on a broker of their own. `--keep` stores them for the next time.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

EXPERIMENT = """\
name: many
run: train.py:train
minimize: loss
trials: {trials}
max_steps: 9
searcher: random
isolation: reuse
seed: 1
space:
  lr: loguniform(1e-5, 1)
  decay: loguniform(1e-6, 1e-2)
  width: loguniform(16, 1024, discrete=True)
  depth: uniform(1, 8, discrete=True)
  dropout: uniform(0, 0.5)
  optimizer: [adam, sgd, lion]
"""
TRAINING = """\
import math

def train(config, trial):
    floor = 0.05 + 0.1 * (math.log10(config["lr"]) + 2.5) ** 2 + 4 / config["width"] + config["dropout"] / 5
    for step in trial.steps():
        trial.report(loss=floor + 1 / step, accuracy=1 / (1 + floor + 1 / step))
"""
STAGES = {
    "table and parallel coordinates": "document.querySelector('#trials tbody a') "
    "&& document.querySelector('.parallel .axis')",
    "the charts on screen as well": "document.querySelector('#progress .point') "
    "&& document.querySelector('#curves .js-line')",
}
# Two frames, so that the time includes painting what has just appeared.
WATCH = """
window.reached = {};
const painted = (then) => requestAnimationFrame(() => requestAnimationFrame(then));
const watch = (name, test) => test() ? painted(() => reached[name] = performance.now() / 1000)
                                     : requestAnimationFrame(() => watch(name, test));
"""
SORT = """async () => {
    const began = performance.now();
    document.querySelector('#trials th[data-key="param:lr"] button').click();
    await new Promise((then) => requestAnimationFrame(() => requestAnimationFrame(then)));
    return (performance.now() - began) / 1000;
}"""


def visit(browser, address, from_list=False):
    """In a new profile, so that nothing is in the browser's cache."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page, began = context.new_page(), 0
        page.add_init_script(WATCH + "".join(f"watch({n!r}, () => {test});" for n, test in STAGES.items()))
        page.goto(f"{address}#/{'' if from_list else 'experiments/many'}", wait_until="commit")
        if from_list:
            wait_for(page, "Boolean(window.Plotly)")
            began = page.evaluate("document.querySelector('td a').click(), performance.now() / 1000")
        wait_for(page, f"Object.keys(window.reached ?? {{}}).length === {len(STAGES)}")
        times = {name: page.evaluate("reached")[name] - began for name in STAGES}
        return {**times, "sorting by a column": page.evaluate(SORT)}


def wait_for(page, condition):
    while not page.evaluate(condition):
        if page.evaluate("performance.now()") > 60_000:
            sys.exit(f"The page did not become usable: {page.inner_text('body')[:500]}")
        time.sleep(0.2)


def measure(hpod, env, runs):
    first, later, clicked = [], [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--disable-gpu", "--disable-background-networking", "--disable-component-update"],
        )
        for _ in range(runs):
            command = [*hpod, "dashboard", "--port", "0"]
            with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
                try:
                    address = server.stdout.readline().strip()
                    first.append(visit(browser, address))
                    later.append(visit(browser, address))
                    clicked.append(visit(browser, address, from_list=True))
                finally:
                    server.terminate()
    return {"a link, as the dashboard starts": first, "a link, later": later, "a click in the list": clicked}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    if not shutil.which("chromium"):
        sys.exit("This needs `chromium` on PATH. On Debian, .ci/browser installs it.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute() / str(options.trials)
        (folder / "project").mkdir(parents=True, exist_ok=True)
        (folder / "project/experiment.yaml").write_text(EXPERIMENT.format(trials=options.trials))
        (folder / "project/train.py").write_text(TRAINING)
        env = {name: value for name, value in os.environ.items() if name != "HPOD_BROKER"}
        env["HPOD_HOME"] = str(folder / "home")
        hpod = [sys.executable, "-m", "hpod"]
        quietly = {"env": env, "cwd": folder / "project", "check": True, "stdout": subprocess.DEVNULL}
        try:
            subprocess.run([*hpod, "broker", "start"], **quietly)
            with (folder / "run.log").open("w") as log:
                subprocess.run(
                    [*hpod, "run", "experiment.yaml", "--cpu", "--workers=4"], stderr=log, **quietly
                )
            load = os.getloadavg()[0]
            results = measure(hpod, env, options.runs)
        finally:
            subprocess.run([*hpod, "broker", "stop"], **quietly)
    print(f"{options.trials} trials, {os.cpu_count()} cores, load {load:.1f} before measuring")
    print(f"Seconds: the median of {options.runs} runs (least to most)")
    for kind, visits in results.items():
        print(kind)
        for stage in visits[0]:
            times = [each[stage] for each in visits]
            print(f"  {stage:32} {statistics.median(times):.2f} ({min(times):.2f} to {max(times):.2f})")


if __name__ == "__main__":
    main()
