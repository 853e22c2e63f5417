"""Real searches on real workers, with warm-up and cosine decay: python -m benchmarks.cosine"""

import argparse
import statistics

from benchmarks.bench import Bench
from hpod.client.client import Client

TRAININGS = 20
TASKS = {
    # Too short to converge, so what learns fastest stays ahead.
    "short": {"images": 1000, "wrong_labels": 0.0, "epochs": 20},
    # It overfits, so the regularised settings that start slowly end best.
    "scarce": {"images": 300, "wrong_labels": 0.1, "epochs": 60},
}
SPACE = {
    "lr": "loguniform(1e-4, 10)",
    "momentum": "uniform(0, 0.99)",
    "decay": "loguniform(1e-6, 0.1)",
    "width": "loguniform(8, 256, discrete=True)",
    "dropout": "uniform(0, 0.8)",
    "noise": "uniform(0, 0.8)",
}


def best_loss(bench: Bench, task: dict, scheduler: str, seed: int) -> float:
    budget = {"config": task, "max_steps": task["epochs"], "step_budget": TRAININGS * task["epochs"]}
    plugins = {"searcher": "auto", "scheduler": scheduler}
    bench.wait(name := bench.submit("cosine", space=SPACE, seed=seed, isolation="reuse", **budget, **plugins))
    return Client(bench.store).experiment(name).status(queues=False).best.score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--task", choices=TASKS, default="scarce")
    parser.add_argument("--schedulers", nargs="+", default=["auto", "none"])
    options = parser.parse_args()
    with Bench() as bench:
        bench.hpod("broker", "start")
        bench.start("worker", "--cpu", "--workers", 2)
        for scheduler in options.schedulers:
            losses = [best_loss(bench, TASKS[options.task], scheduler, seed) for seed in range(options.seeds)]
            error = statistics.stdev(losses) / len(losses) ** 0.5
            print(f"{scheduler}: validation loss {statistics.mean(losses):.4f} ± {error:.4f}", flush=True)


if __name__ == "__main__":
    main()
