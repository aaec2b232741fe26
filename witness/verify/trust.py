"""What the caller brought: the only things in a run that no file controls."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

from witness.core.ed25519 import PublicKey
from witness.core.errors import LocalError
from witness.core.wording import counted
from witness.verify.report import Verdict

Keys = frozenset[PublicKey]  # of one witness


def read_witness_keys(text: str) -> Keys:
    """One key, or the keys that one witness has had, with commas between them."""
    return frozenset(PublicKey.pasted(key, "a witness's key") for key in text.strip(", ").split(","))


@dataclass(frozen=True, slots=True)
class Trust:
    registry_key: PublicKey | None = None
    witness_keys: frozenset[PublicKey] = frozenset()
    quorum: int | None = None  # the default is every pinned witness
    origin: str | None = None  # that countersignatures must name
    together: frozenset[Keys] = frozenset()  # the witnesses' keys, as the caller grouped them
    names: Mapping[str, str] = field(default_factory=dict, compare=False)  # of witnesses, by key

    def __post_init__(self) -> None:
        pinned = len(self.together) or len(self.witness_keys)
        if self.quorum is not None and not 1 <= self.quorum <= pinned:
            witnesses = counted(pinned, "pinned witness", "different pinned witnesses")
            raise LocalError(
                f"a quorum of {self.quorum} cannot be met by {witnesses}: "
                "pin more witnesses, or ask for a quorum from 1 up to their number"
            )
        if self.registry_key in self.witness_keys:
            raise LocalError("the registry's own key is pinned as a witness: pin an independent witness")

    @classmethod
    def of(
        cls,
        registry_key: PublicKey | None,
        witnesses: Iterable[Keys],
        quorum: int | None,
        origin: str | None = None,
    ) -> Self:
        together = frozenset(witnesses)
        return cls(registry_key, frozenset().union(*together), quorum, origin, together)

    @property
    def unwitnessed(self) -> Verdict:
        """The anchor rule (SPEC section 8): with no key of the caller's, nothing ranks above `unanchored`."""
        return Verdict.UNWITNESSED if self.registry_key else Verdict.UNANCHORED
