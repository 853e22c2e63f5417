import contextlib

import pytest

pytest.register_assert_rewrite("tests.cluster.chaos")


@pytest.fixture
def machine(tmp_path):
    """Makes a machine by name."""
    from tests.cluster.machines import Machine

    with contextlib.ExitStack() as stack:
        yield lambda name: stack.enter_context(contextlib.closing(Machine(tmp_path / name, name)))
