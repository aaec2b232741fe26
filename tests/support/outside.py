"""Data and programs from outside the project. A test that needs a missing one skips, and says why."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def shared(relative):
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"needs the real data at ../shared/{relative}")
    return path


def program(name, *folders):
    """The path of an installed program. CI installs them all, so there a missing one fails."""
    search = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", *map(str, folders)])
    if not (path := shutil.which(name, path=search)):
        lacking(name)
    return path


def lacking(name):
    (pytest.fail if os.environ.get("WITNESS_REQUIRE_PROGRAMS") else pytest.skip)(f"needs {name}")
