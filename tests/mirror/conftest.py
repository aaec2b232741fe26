import pytest

from tests.support.mirror import Bench


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path / "mirror")


@pytest.fixture
def registry(bench):
    return bench.registry
