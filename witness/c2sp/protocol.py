"""The add-checkpoint request (c2sp.org/tlog-witness)."""

from dataclasses import dataclass
from typing import Self

from witness.c2sp.fields import proof_lines, read_decimal, read_proof_lines, read_utf8
from witness.core.errors import Invalid

MAX_REQUEST = 128 << 10
SIZE_TYPE = "text/x.tlog.size"  # clients compare it exactly, so it takes no charset


@dataclass(frozen=True, slots=True)
class AddCheckpoint:
    """`bytes(request)` is the body. `SignedNote.parse` reads `note`."""

    old_size: int
    proof: tuple[bytes, ...]
    note: str

    @classmethod
    def parse(cls, body: bytes) -> Self:
        header, blank, note = read_utf8(body, "the request").partition("\n\n")
        if not blank or not header.startswith("old "):
            raise Invalid("the request is `old <size>`, the proof's lines, an empty line and a checkpoint")
        old, *hashes = header.split("\n")
        return cls(read_decimal(old[4:], "the old size"), read_proof_lines(hashes), note)

    def __bytes__(self) -> bytes:
        return f"old {self.old_size}\n{proof_lines(self.proof)}\n{self.note}".encode()
