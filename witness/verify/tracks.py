"""Where a witness stands on one log: its newest head, and whether a refusal of its has ended.

A long feed holds far too many countersignatures to verify. So a feed's lines settle that among themselves: whoever
can add one can also cut one. But any witness can put lines in another's name into its own feed, so only what is
verified changes what another feed has said.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

import msgspec

from witness.f916.chain import is_signed
from witness.verify.lines import WholeLine


class Word(msgspec.Struct, gc=False):
    """A countersignature or a refusal."""

    line: WholeLine
    size: int
    seq: int  # 0 unless it is signed whole
    feed: str  # those who can write it could also have cut a refusal from it
    day: str  # empty where only its turn counts
    turn: int  # in the order of reading
    text: str
    name: str = ""
    number: int = 0

    def follows(self, other: "Word") -> bool:
        """Only a line that is signed whole can follow one that is, since no other has a signed time."""
        if other.seq:
            return self.seq > other.seq
        if self.day and other.day and self.day != other.day:  # files come in any order
            return self.day > other.day
        return self.turn > other.turn

    def replaces(self, refusal: "Word") -> bool:
        """For a refusal: whether it stands for at least as long as the other."""
        return self.feed == refusal.feed and self.size >= refusal.size and not refusal.follows(self)

    def is_signed(self) -> bool:
        line = self.line
        if line.line_sig:
            return is_signed(self.text, line.witness_public_key or "")
        # A line that names no registry has a voice of its own, and never counts.
        return not line.registry or line.signature_holds()


@dataclass(slots=True)
class Track:
    """Where a voice stands in one feed, or in one collected file."""

    newest: Word | None = None  # the last countersignature of the largest head
    refusals: list[Word] = field(default_factory=list)  # of heads that the registry signed
    collected: bool = False


def is_ended(refusal: Word, signed: Collection[Word]) -> bool:
    """By one of its witness's countersignatures that no other feed could have replayed.

    A smaller head that follows a refusal is no change of mind.
    """
    largest = max((word.size for word in signed), default=0)
    words = [word for word in signed if word.size == largest]
    if refusal.seq:  # a node refuses only on evidence
        return any(_is_in_its_chain(word, refusal) and word.follows(refusal) for word in words)
    # `witness.mjs` signs no time, and refuses a stale cache's old head too.
    in_its_feed = max((word.size for word in signed if word.feed == refusal.feed), default=refusal.size)
    return largest > min(refusal.size, in_its_feed) or any(
        word.follows(refusal) if word.feed == refusal.feed else word.seq and _is_dated_after(word, refusal)
        for word in words
    )


def _is_in_its_chain(word: Word, other: Word) -> bool:
    """A chain goes on under the next key. An earlier key's may have been another, with a higher seq."""
    same_key = word.line.witness_public_key == other.line.witness_public_key
    return word.line.registry == other.line.registry and (same_key or _is_dated_after(word, other))


def _is_dated_after(word: Word, other: Word) -> bool:
    return "" < (other.line.at or "") < (word.line.at or "")


def stands(refusal: Word, track: Track, signed: list[Word]) -> bool:
    """`signed` are the voice's verified countersignatures, from any files but collected ones."""
    return not (is_ended(refusal, signed) or (track.newest and is_ended(refusal, [track.newest, *signed])))
