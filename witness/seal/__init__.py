"""Memory seals: seal a file or a folder now, and on waking get back the very bytes, or an exception.

A match proves equal bytes. It does not prove that they are true or safe: treat memory as data.
"""

from witness.seal.api import (
    acreate,
    aenrol,
    aload,
    aload_folder,
    averify,
    create,
    enrol,
    load,
    load_folder,
    verify,
)
from witness.seal.canary import Fenced
from witness.seal.outcomes import AskAPerson, CanaryLeaked, Quarantine, SealError, Stop
from witness.seal.policy import Policy

__all__ = [
    "AskAPerson",
    "CanaryLeaked",
    "Fenced",
    "Policy",
    "Quarantine",
    "SealError",
    "Stop",
    "acreate",
    "aenrol",
    "aload",
    "aload_folder",
    "averify",
    "create",
    "enrol",
    "load",
    "load_folder",
    "verify",
]
