import signal

import pytest

# A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def _sandbox(folder, home=None):
    # Imported late, so that the tests marked `gpu` run where the broker's libraries are not installed.
    from tests.harness import Sandbox

    return Sandbox(folder, home)


@pytest.fixture
def own(tmp_path):
    """A sandbox with an empty home folder, for tests that start, stop or harm a broker."""
    sandbox = _sandbox(tmp_path)
    yield sandbox
    sandbox.close()


@pytest.fixture(scope="session")
def shared_broker(tmp_path_factory):
    sandbox = _sandbox(tmp_path_factory.mktemp("broker"))
    sandbox.hpod("broker", "start", timeout=900)
    yield sandbox
    sandbox.close()


@pytest.fixture
def box(tmp_path, shared_broker):
    """A sandbox on the session's broker. Its experiments need names of their own, such as `box.id`."""
    sandbox = _sandbox(tmp_path, shared_broker.home)
    yield sandbox
    sandbox.close()


@pytest.fixture(scope="session")
def brisk_broker(tmp_path_factory):
    sandbox = _sandbox(tmp_path_factory.mktemp("brisk"))
    sandbox.hpod("broker", "start", "--lease", "4s", timeout=900)
    yield sandbox
    sandbox.close()


@pytest.fixture
def brisk(tmp_path, brisk_broker):
    """As `box`, on a broker whose lease is 4 s."""
    sandbox = _sandbox(tmp_path, brisk_broker.home)
    yield sandbox
    sandbox.close()
