"""The ways in which a check ends without a match. Each calls for a different action."""

from enum import StrEnum

from witness.core.errors import WitnessError
from witness.seal.folder import Changes
from witness.verify.report import Verdict


class Reason(StrEnum):
    MISMATCH = "mismatch"
    STALE = "stale"
    UNSIGNED = "unsigned"
    REPEATED_SIGNATURE = "repeated-signature"
    UNANCHORED = "unanchored"
    DIVERGED = "diverged"
    UNUSABLE = "unusable"
    NO_ANSWER = "no-answer"
    NO_SEAL = "no-seal"
    TOO_NEW = "too-new"
    NO_QUORUM = "no-quorum"
    REPLAYED = "replayed"
    HIDDEN_EVENT = "hidden-event"
    WRONG_KEY = "wrong-key"
    NO_SIGNATURE = "no-signature"
    WRONG_DOMAIN = "wrong-domain"
    NO_DIGEST_KEY = "no-digest-key"
    CANARY = "canary"
    LOCAL = "local"


class SealError(WitnessError):
    """Do not use the file. `reason` is a fixed word, and `verdict` says how far the log was proved."""

    def __init__(self, reason: Reason, text: str, verdict: Verdict = Verdict.INPUT_UNUSABLE) -> None:
        super().__init__(text)
        self.reason = reason
        self.verdict = verdict


class Quarantine(SealError):
    """The file is not what was last sealed. Set it aside, unread. For a folder, `changes` may name the files."""

    def __init__(
        self,
        reason: Reason,
        text: str,
        verdict: Verdict = Verdict.INPUT_UNUSABLE,
        changes: Changes | None = None,
    ) -> None:
        super().__init__(reason, text, verdict)
        self.changes = changes


class AskAPerson(SealError):
    """The bytes are equal, but the seal is too old, or does not show that the key's holder made it."""


class Stop(SealError):
    """The check could not be completed, so nothing is known about the file."""


class CanaryLeaked(Stop):
    """The model passed on the token of its fenced memory, so something in its input may have taken over."""
