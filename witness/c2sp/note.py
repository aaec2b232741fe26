"""A checkpoint as a signed note (c2sp.org/signed-note): text, an empty line, signature lines."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

from witness.c2sp.checkpoint import Checkpoint
from witness.c2sp.fields import b64, read_b64
from witness.c2sp.keys import KeyType, VerifierKey, read_name
from witness.core.encoding import printable
from witness.core.errors import BadSignature, Invalid

MAX_NOTE = 128 << 10
MAX_SIGNATURES = 100

_FORBIDDEN = re.compile("[\x00-\x09\x0b-\x1f\ud800-\udfff]")


class Signature(NamedTuple):
    """One signature line, not verified."""

    name: str
    id: bytes
    data: bytes

    @classmethod
    def parse(cls, line: str) -> Self:
        words = line.split(" ")
        if len(words) != 3 or words[0] != "—":
            raise Invalid("a signature line is an em dash, a name and base64, with one space between them")
        if len(data := read_b64(words[2], "a signature")) < 5:
            raise Invalid("a signature line holds a 4-byte key id and then a signature")
        return cls(read_name(words[1]), data[:4], data[4:])


class Verified(NamedTuple):
    """A signature that verified."""

    key: VerifierKey
    data: bytes

    @property
    def line(self) -> str:
        return self.key.line(self.data)

    @property
    def time(self) -> int | None:
        """POSIX seconds, if the type carries a time."""
        return self.key.time_of(self.data)


@dataclass(frozen=True, slots=True)
class SignedNote:
    """Well formed, but nothing in it is verified until `verify` or `open` says so."""

    checkpoint: Checkpoint
    signatures: tuple[Signature, ...]

    @classmethod
    def parse(cls, note: str) -> Self:
        if len(note) > MAX_NOTE:
            raise Invalid(f"the note is longer than the limit of {MAX_NOTE:,} characters")
        if _FORBIDDEN.search(note):
            raise Invalid("a note holds no control character but the newline")
        text, blank, block = note.rpartition("\n\n")
        *lines, rest = block.split("\n")
        if not blank or rest or not lines:
            raise Invalid("a signed note is text, an empty line, and signature lines that end in a newline")
        if len(lines) > MAX_SIGNATURES:
            raise Invalid(f"the note has {len(lines)} signatures; the limit is {MAX_SIGNATURES}")
        return cls(Checkpoint.parse(text + "\n"), tuple(map(Signature.parse, dict.fromkeys(lines))))

    def verify(self, keys: Iterable[VerifierKey]) -> list[Verified]:
        """One signature for each of `keys` that signed, perhaps none. Other keys' lines are ignored.

        Raises `BadSignature` if a line with the name and id of one of them fails.
        """
        verified = []
        for key in keys:
            own = [line.data for line in self.signatures if line.id == key.id and line.name == key.name]
            if not all(key.verifies(data, self.checkpoint) for data in own):
                raise BadSignature(f"the signature of {printable(key.name)}+{key.id.hex()} does not verify")
            if own:
                verified.append(Verified(key, own[0]))
        return verified

    def open(self, log_keys: Iterable[VerifierKey]) -> list[Verified]:
        """As `verify`, for a log's own keys: one of them must have signed the whole text."""
        if not (verified := self.verify(log_keys)):
            raise BadSignature(f"no key that is pinned for {printable(self.checkpoint.origin)} signed it")
        if self.checkpoint.extensions and all(key.type is KeyType.ML_DSA_44 for key, _ in verified):
            raise BadSignature("the log's ML-DSA signature does not cover the extension lines")
        return verified

    def __str__(self) -> str:
        lines = (f"— {line.name} {b64(line.id + line.data)}\n" for line in self.signatures)
        return f"{self.checkpoint.text}\n{''.join(lines)}"

    def keeping(self, verified: Iterable[Verified]) -> str:
        """The note with only these signature lines."""
        return f"{self.checkpoint.text}\n" + "".join([signature.line for signature in verified])
