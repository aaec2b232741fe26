"""An entry's offline proof of logging (c2sp.org/tlog-proof)."""

from dataclasses import dataclass
from typing import Self

from witness.c2sp.fields import b64, proof_lines, read_b64, read_decimal, read_proof_lines
from witness.c2sp.note import SignedNote
from witness.core.errors import Invalid
from witness.core.merkle import verify_inclusion

HEADER = "c2sp.org/tlog-proof@v1"


@dataclass(frozen=True, slots=True)
class TlogProof:
    """`str(proof)` is the file. Check `SignedNote.parse(proof.note)` with a `Policy`, then `includes`."""

    index: int
    hashes: tuple[bytes, ...]
    note: str
    extra: bytes | None = None  # nobody signs it

    @classmethod
    def parse(cls, text: str) -> Self:
        top, _, note = text.partition("\n\n")
        header, *lines = top.split("\n")
        if header != HEADER:
            raise Invalid(f"a tlog-proof begins with the line {HEADER}")
        extra = read_b64(lines.pop(0)[6:], "extra") if lines and lines[0].startswith("extra ") else None
        if not lines or not lines[0].startswith("index "):
            raise Invalid("the tlog-proof has no `index` line after its header")
        SignedNote.parse(note)
        return cls(read_decimal(lines[0][6:], "the index"), read_proof_lines(lines[1:]), note, extra)

    def includes(self, leaf_hash: bytes) -> bool:
        """Whether the leaf stands at `index` under the checkpoint's root. It checks no signature."""
        checkpoint = SignedNote.parse(self.note).checkpoint
        return verify_inclusion(leaf_hash, self.index, checkpoint.size, self.hashes, checkpoint.root)

    def __str__(self) -> str:
        extra = "" if self.extra is None else f"extra {b64(self.extra)}\n"
        return f"{HEADER}\n{extra}index {self.index}\n{proof_lines(self.hashes)}\n{self.note}"
