"""Optuna studies on hpod's workers, with the real library."""

import json
import os
import signal
import sys
import textwrap

import psutil
import pytest

from tests.harness import Background, wait_for

pytestmark = pytest.mark.slow

HEAD = """\
import json, os, pathlib, time
import hpod, optuna
from hpod.integrations.optuna import create_study, load_study
optuna.logging.set_verbosity(optuna.logging.WARNING)
NAME = {name!r}
"""


def write(box, source):
    return box.write("search.py", HEAD.format(name=box.id) + textwrap.dedent(source))


def run(box, source):
    """What the script said on standard error. It makes its own assertions."""
    return box.python(write(box, source)).stderr


def test_a_study_is_optunas_and_agrees_with_hpods_record(box):
    said = run(
        box,
        """
        class Small: ...
        CACHE = {}

        def objective(trial):
            CACHE[trial.number] = os.getpid()
            kind = trial.suggest_categorical("kind", [Small, (1, 2)])
            x = trial.suggest_float("x", 0, 1) if kind is Small else trial.suggest_int("n", 1, 4) / 8
            history = []
            trial.set_user_attr("history", history)
            trial.set_user_attr("seen", (os.getpid(), len(study.trials), trial.params))
            for step in range(0, 160, 10):
                history.append(step)
                trial.report(100 + x, step)
                if trial.should_prune():
                    raise optuna.TrialPruned
            pathlib.Path(f"model-{trial.number}.pt").write_text(str(x))
            return x

        study = create_study(study_name=NAME, direction="maximize")
        study.enqueue_trial({"kind": Small, "x": 0.5}, user_attrs={"mine": True})
        for x in [*(0.6 + each / 100 for each in range(20)), 0.01]:  # the last is sure to be pruned
            study.enqueue_trial({"kind": Small, "x": x})
        study.optimize(objective, n_trials=25)
        record = hpod.load(NAME)
        assert record.best.score == study.best_value and record.best.number == study.best_trial.number
        states = {"completed": "COMPLETE", "stopped": "PRUNED"}
        assert [states[each.state] for each in record.trials] == [each.state.name for each in study.trials]
        assert study.trials[21].state.name == "PRUNED"
        study.optimize(objective, n_trials=5)

        assert isinstance(study, optuna.Study) and len(study.trials_dataframe()) == 30
        first = study.trials[0]
        assert first.params == {"kind": Small, "x": 0.5} and first.value == 0.5 and first.user_attrs["mine"]
        assert first.intermediate_values == dict.fromkeys(first.user_attrs["history"], 100.5)
        for each in study.trials:
            pid, trials, params = each.user_attrs["seen"]
            assert pid != os.getpid() and trials == max(22, each.number + 1) and params == each.params
        assert float(pathlib.Path(f"model-{study.best_trial.number}.pt").read_text()) == study.best_value
        assert optuna.visualization.plot_optimization_history(study).data
        import pickle
        assert pickle.loads(pickle.dumps(study)).best_value == study.best_value
        """,
    )
    assert "HpodWarning" not in said
    with box.store() as store:
        second = store.experiments.by_name(f"{box.id}-2")
        learnt_from = store.experiments.revision(second.id, 0).warm_start
    assert len(learnt_from) == 25
    assert learnt_from[0].params["x"] == 0.5
    assert learnt_from[0].scores == {"value": 0.5}


def test_a_float_comes_near_its_bounds_but_is_never_one_of_them(box):
    run(
        box,
        """
        def objective(trial):
            return trial.suggest_float("low", 0, 1) - trial.suggest_float("high", 0.1, 1, log=True)

        study = create_study()
        study.optimize(objective, n_trials=15)
        assert 0 < min(each.params["low"] for each in study.trials) < 1e-4
        assert 1 - 1e-4 < max(each.params["high"] for each in study.trials) < 1
        """,
    )


def test_a_given_sampler_and_pruner_decide_exactly_as_in_optuna(box):
    run(
        box,
        """
        def objective(trial):
            layers = trial.suggest_int("layers", 1, 3)
            x = sum(trial.suggest_float(f"x{layer}", 0, layers) for layer in range(layers))
            trial.suggest_categorical("c", ["a", None])
            trial.set_user_attr("relative", trial.relative_params)
            for step in range(4):
                trial.report(x - step, step)
                if trial.should_prune():
                    raise optuna.TrialPruned
            return x

        def outcome(create):
            sampler = optuna.samplers.TPESampler(seed=1, n_startup_trials=3)
            study = create(sampler=sampler, pruner=optuna.pruners.MedianPruner(2), study_name=NAME)
            study.optimize(objective, n_trials=12)
            return [(each.state, each.params, each.value, each.intermediate_values, each.user_attrs)
                    for each in study.trials]

        ours = outcome(create_study)
        assert ours == outcome(optuna.create_study)
        assert len({each[0] for each in ours}) == 2
        assert [each.params for each in hpod.load(NAME).trials] == [each[1] for each in ours]

        grid = create_study(sampler=optuna.samplers.GridSampler({"n": [1, 5, 7]}))
        grid.optimize(lambda trial: trial.suggest_int("n", 0, 9), n_jobs=-1)
        assert {each.value for each in grid.trials} == {1, 5, 7}
        """,
    )


def test_several_objectives_constraints_callbacks_and_a_storage(box):
    run(
        box,
        """
        def objective(trial):
            x = trial.suggest_float("x", 0, 1)
            trial.set_constraint("small", x - 0.5)
            return x, 10 + x

        heard = []
        def callback(study, trial):
            heard.append(trial.number)
            if trial.number == 2:
                study.enqueue_trial({"x": 0.75})

        where = {"storage": "sqlite:///study.db", "study_name": NAME}
        study = create_study(directions=["maximize", "minimize"], **where)
        study.optimize(objective, callbacks=[callback, optuna.study.MaxTrialsCallback(6)])
        assert heard == list(range(6)) and study.trials[3].values == [0.75, 10.75]
        record = hpod.load(NAME)
        assert record.state == "completed"
        assert {each.number for each in record.pareto} == {each.number for each in study.best_trials}
        assert record.trials[3].scores == {"value_0": 0.75, "value_1": 10.75}
        assert not record.trials[3].feasible
        load_study(**where).optimize(objective, n_trials=2, timeout=600, n_jobs=2)
        assert len(optuna.load_study(**where).trials) == 8
        """,
    )


def test_errors_are_raised_or_caught_as_in_optuna(box):
    said = run(
        box,
        """
        class Mine(Exception): ...

        def objective(trial):
            trial.suggest_float("x", 0, 1)
            if trial.number == 6:
                return float("nan")
            if trial.number == 7:
                os._exit(3)
            if trial.number == 10:
                raise KeyboardInterrupt
            if trial.number < 6 or trial.number == 9:
                raise Mine(trial.number)
            return 1

        study = create_study(study_name=NAME)
        study.optimize(objective, n_trials=9, catch=(Mine, hpod.HpodError))
        assert [each.state.name for each in study.trials] == ["FAIL"] * 8 + ["COMPLETE"]
        assert [len(each.attempts) for each in hpod.load(NAME).trials] == [1] * 7 + [2, 1]
        try:
            study.optimize(objective, n_trials=5)
        except Mine as error:
            assert error.args == (9,) and "raise Mine(trial.number)" in str(error.__cause__)
        assert len(study.trials) == 10
        try:
            study.optimize(objective, n_trials=5, catch=Exception)
        except KeyboardInterrupt:
            study.set_user_attr("interrupted", len(study.trials))
        assert study.user_attrs["interrupted"] == 11
        """,
    )
    assert "exited with code 3" in said


def test_what_another_process_cannot_do_is_named(box):
    said = run(
        box,
        """
        import threading
        guard = None

        def objective(trial):
            global guard
            guard = threading.Lock()
            if trial.number == 2:
                trial.set_user_attr("lock", threading.Lock())
            return 1

        create_study().optimize(objective, n_trials=3, catch=hpod.InputError)
        print(guard)
        """,
    )
    assert said.count("does not see how the objective changes guard") == 1
    assert "The user attribute lock cannot go to another process" in said


def test_a_copy_of_the_trial_does_what_it_does_in_optuna(box):
    run(
        box,
        """
        import copy, multiprocessing

        def rank(trial):
            trial.report(trial.suggest_float("x", 0, 1), 1)

        def objective(trial):
            x = trial.suggest_float("x", 0, 1)
            copy.deepcopy(trial).report(x, 0)
            child = multiprocessing.get_context("spawn").Process(target=rank, args=(trial,))
            child.start()
            child.join()
            assert child.exitcode == 0
            trial.set_user_attr("cached", isinstance(trial.study._storage, optuna.storages._CachedStorage))
            return x

        for storage, steps in ((None, [0]), ("sqlite:///study.db", [0, 1])):
            study = create_study(storage=storage)
            study.optimize(objective, n_trials=1)
            assert study.best_trial.intermediate_values == dict.fromkeys(steps, study.best_value)
            assert study.best_trial.user_attrs["cached"] == bool(storage)
        """,
    )


def test_variables_are_shared_with_the_script_and_outlast_a_process(box):
    box.write(
        "saving.py",
        """
        import pathlib
        lowest = float("inf")

        def save_if_best(loss):
            global lowest
            if loss < lowest:
                lowest = loss
                pathlib.Path("best.pt").write_text(str(loss))
        """,
    )
    said = run(
        box,
        """
        import functools, saving
        class Model: ...
        class Tracker:
            def summary(self):
                return self.last

        tracker = Tracker()
        shift = 0

        def objective(seen, trial):
            global model
            model = Model()
            model.x = tracker.last = trial.suggest_float("x", 0, 1)
            seen.append(shift)
            if trial.number == 2:
                raise ValueError
            saving.save_if_best(model.x)
            return model.x

        def keep(study, trial):
            global best_model, shift
            shift += 1
            if study.best_trial.number == trial.number:
                best_model = model

        shifts = []
        study = create_study()
        for x in (0.5, 0.1, 0.9, 0.3, 0.7):
            study.enqueue_trial({"x": x})
        for count in (4, 1):
            study.optimize(functools.partial(objective, shifts), count, catch=ValueError, callbacks=[keep])
            assert pathlib.Path("best.pt").read_text() == "0.1"
        assert type(best_model) is Model and best_model.x == 0.1 and tracker.summary() == 0.7
        assert [shifts[index] for index in range(5)] == [0, 1, 2, 3, 4]
        """,
    )
    assert "HpodWarning" not in said


def test_the_variables_of_a_library_are_left_alone(box):
    box.write("site/library-1.0.dist-info/METADATA", "Name: library")
    box.write(
        "site/library/__init__.py", "calls = 0\ndef fit():\n    global calls\n    calls += 1\n    return 1"
    )
    run(
        box,
        """
        import sys
        sys.path.append("site")
        import library

        create_study().optimize(lambda trial: library.fit(), n_trials=1)
        assert library.calls == 0
        """,
    )


def test_a_best_so_far_among_trials_that_run_at_once_is_warned_of(box):
    said = run(
        box,
        """
        def main():
            record = {"score": -1}
            model = data = None

            def train(trial):
                nonlocal model, data
                data = data or [1, 2]
                model = trial.suggest_float("x", 0, 1)
                trial.set_user_attr("model", model)
                score = model
                if score > record["score"]:
                    record["score"] = score
                    pathlib.Path("best.pt").write_text(str(score))
                return score

            study = create_study(direction="maximize")
            study.optimize(lambda trial: train(trial), n_trials=2, n_jobs=2)
            model = study.best_trial.user_attrs["model"]
            print(model)

        main()
        """,
    )
    assert said.count("HpodWarning:") == 1 and "The objective changes record, but" in said


def test_the_pruning_callback_of_a_library_stops_trials(box):
    run(
        box,
        """
        import lightgbm, sklearn.datasets
        from optuna_integration import LightGBMPruningCallback

        def objective(trial):
            data = lightgbm.Dataset(*sklearn.datasets.load_breast_cancer(return_X_y=True))
            rate = trial.suggest_float("rate", 1e-4, 0.3, log=True)
            settings = {"objective": "binary", "learning_rate": rate, "verbosity": -1, "num_threads": 1}
            pruning = LightGBMPruningCallback(trial, "binary_logloss", "valid")
            found = lightgbm.cv(settings, data, 16, nfold=2, callbacks=[pruning])
            return found["valid binary_logloss-mean"][-1]

        study = create_study()
        for rate in [0.3, *(0.02 / 2**halvings for halvings in range(7))]:
            study.enqueue_trial({"rate": rate})
        study.optimize(objective, n_trials=8)
        assert study.trials[-1].state.name == "PRUNED" and study.best_params["rate"] == 0.3
        """,
    )


ALL_WORKERS = """
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    study = create_study(sampler=optuna.samplers.RandomSampler())
    study.optimize(objective, n_trials=4, n_jobs=-1)
    assert [each.value for each in study.trials] == [0, 1, 2, 3]
    """
needs_affinity = pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="it narrows the cores")


@needs_affinity
def test_a_later_trial_does_not_keep_a_retry_from_the_only_worker(box):
    objective = """
    def objective(trial):
        if trial.number == 1 and not os.path.exists("crashed"):
            pathlib.Path("crashed").touch()
            os._exit(3)
        return trial.number
    """
    run(box, objective + ALL_WORKERS)


@needs_affinity
def test_all_workers_include_those_that_were_there_before(brisk):
    other = brisk.start("worker", "--cpu", "--workers", 2)
    wait_for(lambda: "is ready" in other.output, "the worker to register")
    objective = """
    def objective(trial):
        pathlib.Path(f"began-{trial.number}").touch()
        while not os.path.exists("began-1"):
            time.sleep(0.02)
        return trial.number
    """
    run(brisk, objective + ALL_WORKERS)


WAITS = """
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        with open("seen", "a") as file:
            print(json.dumps([trial.number, x]), file=file)
        while trial.number == 2 and not os.path.exists("go"):
            time.sleep(0.02)
        return x

    study = create_study(study_name=NAME)
    study.optimize(objective, n_trials=5)
    print(json.dumps([[each.number, each.value] for each in study.trials]))
    """


def start(box):
    """The script, once its third trial waits, and a function that gives what the trials have seen."""
    script = Background([sys.executable, write(box, WAITS)], box.folder / "log", env=box.env, cwd=box.project)
    file = box.project / "seen"

    def seen():
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    wait_for(lambda: len(seen()) == 3)
    return script, seen


def test_killing_the_worker_loses_nothing(brisk):
    script, seen = start(brisk)
    [worker] = {each["pid"] for each in brisk.json("status", brisk.id)["workers"]}
    psutil.Process(worker).kill()
    wait_for(lambda: len(seen()) == 4)
    (brisk.project / "go").touch()
    assert script.wait() == 0, script.output
    assert seen()[2] == seen()[3]
    assert json.loads(script.output.splitlines()[-1]) == seen()[:3] + seen()[4:]


def test_other_workers_are_freed_when_the_script_is_killed(brisk):
    script, _ = start(brisk)
    brisk.start("worker", "--cpu", "--workers", 1, "--experiment", brisk.id)
    script.send(signal.SIGKILL)
    script.wait()
    done = brisk.hpod("wait", brisk.id, code=1)
    assert "the script that holds its Optuna study has gone" in done.stderr
    assert brisk.json("status", brisk.id)["trials"]["completed"] == 2


def test_ctrl_c_and_a_cancel_end_the_study(box):
    script, _ = start(box)
    script.send(signal.SIGINT)
    assert script.wait() != 0
    assert box.json("status", box.id)["trials"]["running"] == 0
    (box.project / "seen").unlink()
    script, _ = start(box)
    box.hpod("cancel", f"{box.id}-2")
    assert script.wait() == 1
    assert "cancelled by a user" in script.output
