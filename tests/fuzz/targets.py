"""Every target, by name."""

from tests.fuzz import c2sp, files, formats, nodes  # noqa: F401
from tests.fuzz.table import TARGETS

__all__ = ["TARGETS"]
