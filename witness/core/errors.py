"""The kinds of failure. "They are wrong" and "we could not check" are never the same type."""


class WitnessError(Exception):
    """An expected failure. Its text names the cause, holds no secret, and is fit to show."""


class LocalError(WitnessError):
    """Our own configuration, key, store or disk is at fault. The text also names the remedy."""


class Outage(WitnessError):
    """We could not check, or could not deliver. It says nothing about the other party's honesty."""


class Invalid(WitnessError):
    """Somebody else's data is malformed, or does not prove what it claims."""


class BadSignature(Invalid):
    """Well-formed data that the pinned key did not sign."""


class UnknownLog(Invalid):
    """A head of a log for which no key is pinned."""
