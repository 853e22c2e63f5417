"""Trials per minute on one GPU, shared against unshared: python -m benchmarks.gpu_sharing"""

from benchmarks.bench import Bench, span_s
from hpod.model.trial import Attempt

# The worker's options, the experiment's resources, and its trials.
SETTINGS = {
    "unshared": ([], None, 8),
    "gpus: 0.5": ([], {"gpus": 0.5}, 8),
    "gpus: 0.25": ([], {"gpus": 0.25}, 16),
    "gpus: 0.125": ([], {"gpus": 0.125}, 32),
    # No fraction is set, and the time that it takes to find the number counts.
    "--device-sharing": (["--device-sharing"], None, 32),
}


def most_at_once(attempts: list[Attempt]) -> int:
    return max(sum(each.started <= one.started < each.ended for each in attempts) for one in attempts)


def main() -> None:
    with Bench() as bench:
        bench.hpod("broker", "start")
        for label, (options, resources, trials) in SETTINGS.items():
            bench.start("worker", "--devices", 0, *options)
            # One thread each, so that the rows differ only in how the GPU is used.
            keys = {"resources": resources or {}, "env": {"OMP_NUM_THREADS": "1"}}
            name = bench.submit("convnet", trials=trials, max_steps=5, **keys)
            bench.wait(name)
            if not bench.last_metrics(name)["on_gpu"]:
                raise SystemExit("This benchmark needs a CUDA device.")
            attempts = bench.attempts(name)
            rate = 60 * len(attempts) / span_s(attempts)
            print(f"{label}: up to {most_at_once(attempts)} at once, {rate:.1f} trials a minute")
            bench.stop_workers()


if __name__ == "__main__":
    main()
