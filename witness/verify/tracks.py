"""Where a witness stands on one log: its newest head, and whether a refusal of its has ended.

A long feed holds far too many countersignatures to verify. So a file's lines settle that among themselves: whoever
can add one can also cut one. But any witness can put lines in another's name into its own file, so only what is
verified changes what another file has said.
"""

from dataclasses import dataclass, field

import msgspec

from witness.f916.chain import is_signed
from witness.verify.lines import WholeLine


class Word(msgspec.Struct, gc=False):
    """A countersignature or a refusal."""

    line: WholeLine
    size: int
    day: str  # empty where only its turn counts
    turn: int  # in the order of reading
    text: str
    name: str
    number: int

    def follows(self, other: "Word") -> bool:
        """Only a line that is signed whole can follow one that is, since no other has a signed time."""
        if other.line.line_sig:
            return bool(self.line.line_sig) and (self.line.seq or 0) > (other.line.seq or 0)
        if self.day and other.day and self.day != other.day:  # files come in any order
            return self.day > other.day
        return self.turn > other.turn

    def is_signed(self) -> bool:
        line = self.line
        if line.line_sig:
            return is_signed(self.text, line.witness_public_key or "")
        # A line that names no registry has a voice of its own, and never counts.
        return not line.registry or line.signature_holds()


@dataclass(slots=True)
class Track:
    """Where a voice stands in one file."""

    newest: Word | None = None  # the last countersignature of the largest head
    # Of heads that the registry signed. One that is later and no smaller takes the place of another.
    refusals: list[Word] = field(default_factory=list)
    collected_at: str | None = None  # in a collected file: the time of its last line


def _ends(word: Word, refusal: Word) -> bool:
    """`witness.mjs` refuses a stale cache's old head. A node refuses only on evidence."""
    return word.follows(refusal) or (not refusal.line.line_sig and refusal.size < word.size)


def stands(refusal: Word, track: Track, signed: list[Word]) -> bool:
    """`signed` are the voice's verified countersignatures, from any files but collected ones."""
    largest = max((word.size for word in signed), default=0)
    if track.newest and track.newest.size >= largest and _ends(track.newest, refusal):
        return False
    if (at := track.collected_at) is None:
        return not any(_ends(word, refusal) for word in signed if word.size == largest)
    later = (word for word in signed if "" < at < (word.line.at or ""))
    return not any(not refusal.line.line_sig or word.follows(refusal) for word in later)
