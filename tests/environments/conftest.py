import pytest


@pytest.fixture
def box(box):
    """With empty caches, and no index."""
    box.env["HPOD_ENVIRONMENTS"] = str(box.folder / "environments")
    box.env |= {"UV_CACHE_DIR": str(box.folder / "uv"), "UV_OFFLINE": "1"}
    return box
