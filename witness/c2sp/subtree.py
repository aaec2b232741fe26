"""The sign-subtree request (c2sp.org/tlog-witness)."""

from dataclasses import dataclass
from typing import Self

from witness.c2sp.fields import b64, proof_lines, read_b64_hash, read_decimal, read_proof_lines, read_utf8
from witness.c2sp.note import SignedNote
from witness.core.errors import Invalid
from witness.core.subtree import Subtree


@dataclass(frozen=True, slots=True)
class SignSubtree:
    """`bytes(request)` is the body. Nothing in it is verified."""

    subtree: Subtree
    proof: tuple[bytes, ...]
    note: SignedNote

    @classmethod
    def parse(cls, body: bytes) -> Self:
        header, blank, text = read_utf8(body, "the request").partition("\n\n")
        first, *lines = header.split("\n")
        words = first.split(" ")
        if not blank or not lines or len(words) != 3 or words[0] != "subtree":
            raise Invalid(
                "the request is `subtree <start> <end>`, its hash, the proof's lines, an empty line and a checkpoint"
            )
        start, end = read_decimal(words[1], "the start"), read_decimal(words[2], "the end")
        subtree = Subtree(start, end, read_b64_hash(lines[0], "the subtree's hash"))
        proof, note = read_proof_lines(lines[1:]), SignedNote.parse(text)
        if end > note.checkpoint.size:
            raise Invalid("the subtree ends beyond the checkpoint's size")
        return cls(subtree, proof, note)

    def __bytes__(self) -> bytes:
        span = f"subtree {self.subtree.start} {self.subtree.end}\n{b64(self.subtree.root)}\n"
        return f"{span}{proof_lines(self.proof)}\n{self.note}".encode()
