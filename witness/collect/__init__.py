"""Collecting a quorum: follow a log's witnesses, and keep what they signed in one small file."""

from witness.collect.collector import Collector, once
from witness.collect.status import LogStatus, Status, WitnessStatus
from witness.collect.terms import Registry, Tlog, read_terms
from witness.core.errors import WitnessError

__all__ = [
    "Collector",
    "LogStatus",
    "Registry",
    "Status",
    "Tlog",
    "WitnessError",
    "WitnessStatus",
    "once",
    "read_terms",
]
