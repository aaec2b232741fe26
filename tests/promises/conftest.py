import pytest

from tests.c2sp.conftest import log, serve  # noqa: F401
from tests.c2sp.test_one_log import notes  # noqa: F401
from tests.node.test_forks import diverged, node  # noqa: F401
from tests.ops.support import remote_in


@pytest.fixture
def remote(tmp_path):
    return remote_in(tmp_path, {"README.md": "a witness\n"})
