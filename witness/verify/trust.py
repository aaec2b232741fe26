"""What the caller brought: the only things in a run that no file controls."""

from dataclasses import dataclass

from witness.core.ed25519 import PublicKey
from witness.core.errors import LocalError
from witness.verify.report import Verdict


@dataclass(frozen=True, slots=True)
class Trust:
    registry_key: PublicKey | None = None
    witness_keys: frozenset[PublicKey] = frozenset()
    quorum: int | None = None  # the default is every pinned witness
    origin: str | None = None  # that countersignatures must name

    def __post_init__(self) -> None:
        pinned = len(self.witness_keys)
        if self.quorum is not None and not 1 <= self.quorum <= pinned:
            raise LocalError(
                f"a quorum of {self.quorum} cannot be met by {pinned} different pinned witness key(s): "
                "pin more witnesses, or ask for a quorum from 1 up to their number"
            )
        if self.registry_key in self.witness_keys:
            raise LocalError("the registry's own key is pinned as a witness: pin an independent witness")

    @property
    def needed(self) -> int:
        return self.quorum or len(self.witness_keys)

    @property
    def unwitnessed(self) -> Verdict:
        """The anchor rule (SPEC section 8): with no key of the caller's, nothing ranks above `unanchored`."""
        return Verdict.UNWITNESSED if self.registry_key else Verdict.UNANCHORED
