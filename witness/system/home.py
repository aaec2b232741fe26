"""Where this user's processes keep what belongs to no one node."""

import os
from pathlib import Path


def state_home() -> Path:
    # `Path.home` raises for a user with no home, as in many containers.
    home = os.environ.get("HOME") or os.path.expanduser("~").replace("~", "/nonexistent", 1)  # noqa: PTH111
    return Path(os.environ.get("XDG_STATE_HOME") or Path(home, ".local/state"), "witness-node")
