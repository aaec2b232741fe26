import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from witness.system.files import locked


def test_a_read_only_lock_takes_a_file_that_only_another_user_may_write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.chmod(0o755)
    (path := Path("lock")).touch(0o444)
    with ExitStack() as stack:
        if os.geteuid() == 0:  # root may write anything
            os.seteuid(65534)
            stack.callback(os.seteuid, 0)
        with pytest.raises(PermissionError):
            stack.enter_context(locked(path))
        stack.enter_context(locked(path, read_only=True))
        with pytest.raises(BlockingIOError):
            stack.enter_context(locked(path, wait=False, read_only=True))
