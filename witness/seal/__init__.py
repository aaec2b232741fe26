"""Memory seals: seal a file now, and on waking get back the very bytes that were sealed, or an exception.

A match proves equal bytes. It does not prove that they are true or safe: treat memory as data.
"""

from witness.seal.api import create, enrol, load
from witness.seal.outcomes import AskAPerson, Quarantine, SealError, Stop
from witness.seal.policy import Policy

__all__ = ["AskAPerson", "Policy", "Quarantine", "SealError", "Stop", "create", "enrol", "load"]
