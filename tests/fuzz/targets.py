"""Every target, by name."""

from tests.fuzz import answers, c2sp, collected, files, formats, keys, nodes, records, watch, web  # noqa: F401
from tests.fuzz.table import TARGETS

__all__ = ["TARGETS"]
