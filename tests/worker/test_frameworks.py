"""JAX, TensorFlow and Apple's GPU, as far as they can be shown without a GPU."""

import pytest

from hpod.runtime.attempt_end import says_out_of_memory
from tests.job import Job, outcomes
from tests.worker.test_devices import gpus


@pytest.mark.parametrize(
    "text",
    [
        "XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 64 bytes.",
        "JaxRuntimeError: RESOURCE_EXHAUSTED: Out of memory allocating 64 bytes.",
        "ValueError: RESOURCE_EXHAUSTED: Failed to allocate request for 2GiB on device ordinal 0",
        "XlaRuntimeError: INTERNAL: no kernel was loaded: CUDA_ERROR_OUT_OF_MEMORY: out of memory",
        "ResourceExhaustedError: Graph execution error:\n\nOOM when allocating tensor with shape[8,8]",
        "ResourceExhaustedError: Graph execution error:\n\nOut of memory while trying to allocate 64 bytes.",
        "ResourceExhaustedError: {{function_node add}} failed to allocate memory [Op:AddV2]",
        "InternalError: Failed copying input tensor: Dst tensor is not initialized.",
    ],
)
def test_their_words_for_running_out_of_memory(text):
    assert says_out_of_memory(text)


@pytest.mark.parametrize(
    "text",
    [
        "ResourceExhaustedError: weights.ckpt; No space left on device",
        "ClientError: 429 RESOURCE_EXHAUSTED. Quota exceeded",
        "I driver.cc:1] failed to allocate 4GiB from device: CUDA_ERROR_OUT_OF_MEMORY\nKeyError: 'lr'",
    ],
)
def test_other_shortages_and_survived_ones_do_not_count(text):
    assert not says_out_of_memory(text)


ALLOCATION = """
def train(config, trial):
    names = ("XLA_PYTHON_CLIENT_PREALLOCATE", "TF_FORCE_GPU_ALLOW_GROWTH")
    note(set=[os.environ.get(name) for name in names])
    return 1
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "keys", "expected"),
    [
        ([], {}, [None, None]),
        (["--device-sharing"], {}, ["false", "true"]),
        (
            [],
            {"resources": {"gpus": 0.5}, "env": {"XLA_PYTHON_CLIENT_PREALLOCATE": "true"}},
            ["true", "true"],
        ),
    ],
)
def test_they_take_memory_on_demand_only_on_a_shared_device(box, options, keys, expected):
    job = Job(box, ALLOCATION, **keys)
    job.run("--devices", 0, *options, env=gpus(box, {}))
    assert job.notes()[0]["set"] == expected


@pytest.mark.slow
def test_jax_out_of_memory_beside_others_is_retried_with_the_whole_device(box):
    code = """
    def train(config, trial):
        note(attempt=trial.attempt, preallocates=os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE"))
        gate()
        if (trial.number, trial.attempt) == (0, 1):
            raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 64 bytes.")
        return 1
    """
    job = Job(box, code, trials=2, retries=0, resources={"gpus": 0.5}).submit()
    job.worker("--devices", 0, env=gpus(box, {}))
    job.await_notes(2)
    job.open_gate()
    assert outcomes(job.wait()[0]) == ["out_of_memory", "completed"]
    assert job.notes(attempt=2)[0]["preallocates"] is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "resources", "devices"),
    [([], None, ["mps", "cpu"]), ([], {"gpus": 0}, ["cpu", "cpu"]), (["--cpu"], None, ["cpu", "cpu"])],
)
def test_on_apple_silicon_the_device_is_mps_if_torch_agrees(box, options, resources, devices):
    code = """
    import sys
    from unittest import mock
    def train(config, trial):
        for agrees in (True, False):
            torch = mock.Mock(**{"backends.mps.is_available.return_value": agrees})
            with mock.patch.dict(sys.modules, torch=torch):
                note(device=trial.device)
        return 1
    """
    (apple := box.folder / "apple").mkdir()
    (apple / "sitecustomize.py").write_text(
        "import platform\nplatform.system = lambda: 'Darwin'\nplatform.machine = lambda: 'arm64'\n"
    )
    job = Job(box, code, resources=resources).submit()
    box.start("worker", "--pool", job.pool, *options, env={"PYTHONPATH": str(apple)})
    job.wait()
    assert [each["device"] for each in job.notes()] == devices
