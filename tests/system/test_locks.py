import os

import pytest

from witness.system.files import locked


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("folder", [False, True])
def test_a_child_that_was_forked_under_a_lock_does_not_keep_it(tmp_path, folder):
    path, (waits, wakes) = tmp_path if folder else tmp_path / "lock", os.pipe()
    with locked(path, folder=folder):
        if not (child := os.fork()):
            os.read(waits, 1)
            os._exit(0)
        with pytest.raises(BlockingIOError), locked(path, wait=False, folder=folder):
            pass
    try:
        with locked(path, wait=False, folder=folder):
            assert os.waitpid(child, os.WNOHANG) == (0, 0)
    finally:
        os.write(wakes, b".")
        os.waitpid(child, 0)
        os.close(waits)
        os.close(wakes)
