"""Under `distributed`, every rank of a library's trainer leaves at max_steps."""

import pytest

from tests.integrations.test_libraries_ways import HUGGING_FACE, LIGHTNING, curve, tune, was_cut_short

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("library", "call"),
    [
        (LIGHTNING, 'fit(Module(), max_epochs=9, accelerator="cpu", devices=2).global_step'),
        (HUGGING_FACE, "fit(max_steps=40, use_cpu=True).state.global_step"),
    ],
    ids=["lightning", "huggingface"],
)
def test_all_ranks_stop_at_max_steps(box, library, call):
    code = f"from library import *\n\ndef train(config, trial):\n    trial.report(made={call})"
    sets = ("max_steps=2", "resources.distributed=2", "isolation=process")
    (trial,) = tune(box, library, code, "longer", *sets)
    assert (trial["state"], curve(trial, "made"), was_cut_short(trial)) == ("completed", [4], True)
