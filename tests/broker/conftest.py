import pytest

pytest.register_assert_rewrite("tests.broker.job", "tests.broker.support")
