"""The text of a checkpoint (c2sp.org/tlog-checkpoint). `note.SignedNote` adds the signatures."""

from dataclasses import dataclass, field
from hashlib import sha256
from typing import Self

from witness.c2sp.fields import b64, read_b64_hash, read_decimal
from witness.core.errors import Invalid


@dataclass(frozen=True, slots=True)
class Checkpoint:
    origin: str
    size: int
    root: bytes
    extensions: tuple[str, ...] = ()
    text: str = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        lines = (self.origin, str(self.size), b64(self.root), *self.extensions, "")
        object.__setattr__(self, "text", "\n".join(lines))

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a note's text. Every field has one spelling, so `parse(text).text == text`."""
        *lines, rest = text.split("\n")
        if rest or len(lines) < 3 or "" in lines:
            raise Invalid(
                "a checkpoint is an origin, a size and a root, each on its line, with no empty line"
            )
        size, root = read_decimal(lines[1], "the checkpoint's size"), read_b64_hash(lines[2], "the root")
        return cls(lines[0], size, root, tuple(lines[3:]))


def origin_hash(origin: str) -> str:
    """What names a log in a witness's monitoring route."""
    return sha256(origin.encode()).hexdigest()
