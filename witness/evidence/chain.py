"""Evidence that a signed tree holds a row which does not link to the row before it."""

from dataclasses import dataclass, field

from witness.core.encoding import read_hash
from witness.core.errors import Invalid
from witness.core.head import Head
from witness.core.jsontext import Json
from witness.core.merkle import verify_inclusion
from witness.f916.rows import GENESIS, row_hash, row_leaf


@dataclass(frozen=True, slots=True)
class ChainBroken:
    """It cannot be made unless it holds."""

    head: Head
    index: int  # of the row's leaf
    row: Json  # `hashed_part` of it
    proof: tuple[bytes, ...]
    previous: str = GENESIS  # the chain hash at index - 1
    previous_proof: tuple[bytes, ...] = ()
    row_id: int | None = field(default=None, compare=False)  # where to look it up; no hash covers it

    def __post_init__(self) -> None:
        head = self.head
        leaf = row_leaf(row_hash(head.log.name, self.row))
        if not verify_inclusion(leaf, self.index, head.size, self.proof, head.root):
            raise Invalid(f"the row's fields do not hash to leaf {self.index} of the signed tree")
        read_hash(self.previous, "previous")
        if self.index == 0:
            if self.previous != GENESIS or self.previous_proof:
                raise Invalid("the first leaf has nothing before it: previous must be 64 zeros")
        elif not verify_inclusion(
            row_leaf(self.previous), self.index - 1, head.size, self.previous_proof, head.root
        ):
            raise Invalid(f"previous is not leaf {self.index - 1} of the signed tree")
        if self.row["prev_hash"] == self.previous:
            raise Invalid("the row links to the leaf before it: the chain is whole there")
