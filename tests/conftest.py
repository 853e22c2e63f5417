import contextlib
import signal

import pytest

# A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def _sandbox(folder, home=None):
    # Imported late, so that the tests marked `gpu` run where the broker's libraries are not installed.
    from tests.harness import Sandbox

    return contextlib.closing(Sandbox(folder, home))


def _broker(factory, *options):
    with _sandbox(factory.mktemp("broker")) as sandbox:
        sandbox.hpod("broker", "start", *options, timeout=900)
        yield sandbox


@pytest.fixture
def own(tmp_path):
    """A sandbox with an empty home folder, for tests that start, stop or harm a broker."""
    with _sandbox(tmp_path) as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def shared_broker(tmp_path_factory):
    yield from _broker(tmp_path_factory)


@pytest.fixture(scope="session")
def brisk_broker(tmp_path_factory):
    yield from _broker(tmp_path_factory, "--lease", "4s")


@pytest.fixture
def box(tmp_path, shared_broker):
    """A sandbox on the session's broker. Its experiments need names of their own, such as `box.id`."""
    with _sandbox(tmp_path, shared_broker.home) as sandbox:
        yield sandbox


@pytest.fixture
def brisk(tmp_path, brisk_broker):
    """As `box`, on a broker whose lease is 4 s."""
    with _sandbox(tmp_path, brisk_broker.home) as sandbox:
        yield sandbox
