"""One measure of one peer, in the peers' own environment. It is started by benchmarks/overhead.py."""

import json
import multiprocessing
import os
import sys
import tempfile
import time

import psutil

MEASURES = {
    "ray": ["fresh", "reuse", "torch", "report", "busy", "cold", "idle"],
    "optuna": ["reuse", "report", "busy", "cold"],
    "rustuna": ["reuse"],
}


def idle(processes, seconds=20):
    """Proportional set size, so that shared pages count once."""
    before = sum(sum(each.cpu_times()[:2]) for each in processes)
    time.sleep(seconds)
    used = sum(sum(each.cpu_times()[:2]) for each in processes) - before
    return {
        "memory": sum(each.memory_full_info().pss for each in processes) / 2**20,
        "cpu": 100 * used / seconds,
    }


def work(measure, report):
    """What a trial does. It makes 1000 reports, so that its seconds are the milliseconds of one."""
    start = time.time()
    if measure == "torch":
        from training.step import train

        train({})
    elif measure == "busy":
        time.sleep(0.2)
    elif measure == "report":
        for step in range(1000):
            report(step)
    return {"start": start, "end": time.time()}


def figure(measure, records, began):
    span = max(each["end"] for each in records) - min(each["start"] for each in records)
    if measure == "cold":
        return min(each["end"] for each in records) - began
    formulas = {
        "torch": 2 * span / len(records),
        "busy": 100 * len(records) * 0.2 / (8 * span),
        "report": span,
    }
    return formulas.get(measure, len(records) / span)


def ray(measure, began, folder):
    os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "PYTHONPATH": os.path.dirname(__file__)}
    import ray
    from ray import tune

    ray.init(num_cpus=8 if measure == "busy" else 2, include_dashboard=False, _node_ip_address="127.0.0.1")
    if measure == "idle":
        time.sleep(8)
        return idle([psutil.Process(), *psutil.Process().children(recursive=True)])
    trials = {"fresh": 12, "reuse": 400, "torch": 6, "busy": 104}.get(measure, 1)
    tuner = tune.Tuner(
        lambda config: work(measure, lambda step: tune.report({"loss": 1.0})),
        param_space={"x": tune.uniform(0, 1)},
        tune_config=tune.TuneConfig(num_samples=trials, reuse_actors=measure in ("reuse", "busy")),
        run_config=tune.RunConfig(storage_path=folder, verbose=0),
    )
    return {measure: figure(measure, [each.metrics for each in tuner.fit()], began)}


def _study(peer, folder):
    path = os.path.join(folder, "journal")
    if peer == "rustuna":
        import rustuna

        storage, sampler = rustuna.storages.JournalFileStorage(path), rustuna.samplers.RandomSampler()
        return rustuna.create_study(study_name="s", storage=storage, sampler=sampler, load_if_exists=True)
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(path))
    sampler = optuna.samplers.RandomSampler()
    return optuna.create_study(study_name="s", storage=storage, sampler=sampler, load_if_exists=True)


def _optimize(peer, measure, folder, trials):
    records = []

    def objective(trial):
        value = trial.suggest_float("x", 0, 1)
        records.append(work(measure, lambda step: trial.report(1.0, step)))
        return value

    _study(peer, folder).optimize(objective, n_trials=trials)
    return records


def journal(peer, measure, began, folder):
    """Worker processes that share a journal file, which is how these two run in parallel without a server."""
    workers, trials = {"reuse": (2, 2500), "busy": (8, 13)}.get(measure, (1, 1))
    _study(peer, folder)
    with multiprocessing.get_context("fork").Pool(workers) as pool:
        parts = pool.starmap(_optimize, [(peer, measure, folder, trials)] * workers, chunksize=1)
    return {measure: figure(measure, [each for part in parts for each in part], began)}


def main(peer, measure=None, began=None):
    if measure is None:
        return MEASURES[peer]
    with tempfile.TemporaryDirectory() as folder:
        return (
            ray(measure, float(began), folder)
            if peer == "ray"
            else journal(peer, measure, float(began), folder)
        )


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])), flush=True)
