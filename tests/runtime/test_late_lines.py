"""A program that only prints runs on while the process that reads it is held up."""

import pytest

from tests.runtime.programs import best, program

pytestmark = pytest.mark.slow

CODE = """
import os, pathlib, signal, sys, time
file = pathlib.Path(sys.argv[1], "model.pt")
for step, loss in enumerate((3, 2, 1, 4, 5), 1):
    time.sleep(0.4)
    if step == 4:
        os.kill(os.getppid(), signal.SIGSTOP)
    {first}
    {second}
    if step == 4:
        time.sleep(1)
        os.kill(os.getppid(), signal.SIGCONT)
"""
PRINT = "print(f'loss={loss}', flush=True)"
SAVE = "file.write_text(str(step))"


@pytest.mark.parametrize(("first", "second"), [(PRINT, SAVE), (SAVE, PRINT)], ids=["prints", "saves"])
def test_the_save_of_a_line_that_is_read_late_is_not_taken_for_the_step_before(box, first, second):
    job = program(box, CODE.format(first=first, second=second), "{trial.checkpoint_dir}")
    job.run()
    _, folder = best(job)
    assert (folder / "model.pt").read_text() == "3"


RACING = """
import os, pathlib, signal, sys, time
for step, loss in enumerate({losses}, 1):
    print(f"loss={{loss}}", flush=True)
    pathlib.Path(sys.argv[1], "model.pt").write_text(str(step))
    if step == 1:
        time.sleep(0.008)
        os.kill(os.getppid(), signal.SIGSTOP)
time.sleep(0.3)
os.kill(os.getppid(), signal.SIGCONT)
"""


@pytest.mark.parametrize("losses", [(1, 2), (1, 3, 2, 2)], ids=["one more step", "several"])
def test_a_reader_that_is_held_up_does_not_make_a_fast_program_look_slow(box, losses):
    job = program(box, RACING.format(losses=losses), "{trial.checkpoint_dir}")
    (trial,) = job.run()
    assert (best(job)[1] / "model.pt").read_text() == str(trial["checkpoint_step"])
