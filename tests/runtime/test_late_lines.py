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
