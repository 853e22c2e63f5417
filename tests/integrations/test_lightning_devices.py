"""A Lightning trainer with several devices starts its own processes, in a function trial too."""

import pytest

from tests.integrations.test_libraries_ways import LIGHTNING, curve, tune

pytestmark = pytest.mark.slow


def test_two_processes_train_stop_and_leave_the_worker_fit_for_the_next_trial(box):
    code = """
        import hpod

        class Stopper(hpod.Scheduler):
            def on_result(self, trial, result):
                return hpod.Decision("stop") if trial.params["case"] == "stopped" else None

        def train(config, trial):
            from library import Module, fit

            trainer = fit(Module(), max_epochs=3, accelerator="cpu", devices=2)
            trial.report(processes=trainer.world_size)
        """
    stopped, whole = tune(box, LIGHTNING, code, "stopped, whole", "scheduler=tuned.py:Stopper")
    assert (stopped["state"], curve(stopped, "updates")) == ("stopped", [2])
    assert (whole["state"], curve(whole, "updates"), curve(whole, "processes")) == (
        "completed",
        [2, 4, 6],
        [2],
    )


def test_a_script_that_calls_run_is_not_started_again(box):
    script = f"""
        from library import *

        def train(config):
            fit(Module(), max_epochs=9, accelerator="cpu", devices=2)

        if __name__ == "__main__":
            hpod.run(train, name={box.id!r}, maximize="updates", max_steps=2, space={{"x": "grid([1])"}})
        """
    box.write("library.py", LIGHTNING)
    box.write("search.py", script)
    box.python("search.py", env={"OMP_NUM_THREADS": "1"})
    assert [(each["state"], each["score"]) for each in box.json("trials", box.id)] == [("completed", 4)]
