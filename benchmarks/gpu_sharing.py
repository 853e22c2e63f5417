"""Trials per minute on one GPU, shared against unshared: python -m benchmarks.gpu_sharing"""

from benchmarks.bench import Bench, span_s

SETTINGS = {
    "unshared": ([], None, 1),
    "--device-sharing": (["--device-sharing"], None, 2),
    "gpus: 0.25": ([], {"gpus": 0.25}, 4),
    "gpus: 0.125": ([], {"gpus": 0.125}, 8),
}


def main() -> None:
    with Bench() as bench:
        bench.hpod("broker", "start")
        for label, (options, resources, at_once) in SETTINGS.items():
            bench.start("worker", "--devices", 0, *options)
            # One thread each, so that the rows differ only in how the GPU is used.
            keys = {"resources": resources or {}, "env": {"OMP_NUM_THREADS": "1"}}
            name = bench.submit("convnet", trials=max(8, 4 * at_once), max_steps=5, **keys)
            bench.wait(name)
            if not bench.last_metrics(name)["on_gpu"]:
                raise SystemExit("This benchmark needs a CUDA device.")
            attempts = bench.attempts(name)
            print(f"{label}: {at_once} at once, {60 * len(attempts) / span_s(attempts):.1f} trials a minute")
            bench.stop_workers()


if __name__ == "__main__":
    main()
