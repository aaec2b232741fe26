"""How many witnesses stand behind some keys. After a rotation, one witness has several.

Keys are known to be one witness's when the caller pins them together, or when both signed a rotation. That
record can be withheld, so two keys also count as one unless their lines show that neither followed the other.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import permutations

import msgspec

from witness.f916.chain import is_signed
from witness.f916.witness_rotation import Rotation
from witness.verify.trust import Trust


class Moment(msgspec.Struct, frozen=True, gc=False):
    at: str
    seq: int | None  # only of a line that is signed whole
    registry: str


@dataclass(slots=True)
class _Tenure:
    """From the first to the last line that a key is seen to sign."""

    first: Moment
    last: Moment
    files: set[str] = field(default_factory=set)  # of lines that are not signed whole

    def may_precede(self, other: "_Tenure") -> bool:
        """A node changes its key at UTC midnight, and counts on. `witness.mjs` goes on in the same file."""
        end, start = self.last, other.first
        if end.seq is not None and start.seq is not None and end.registry == start.registry:
            return end.at[:10] < start.at[:10] and end.seq < start.seq
        return end.at[:10] < start.at[:10] or (end.at < start.at and bool(self.files & other.files))


class Tenures:
    """Fewer lines can only make two keys look more like one, so withholding lines gains nothing."""

    def __init__(self) -> None:
        self._signed: dict[str, _Tenure] = {}
        self._claimed: dict[str, _Tenure] = {}  # `witness.mjs` does not sign a line's time

    def signed(self, key: str, moment: Moment, text: str) -> None:
        """A line with a `line_sig`, which is verified if the line adds a day."""
        tenure = self._signed.get(key)
        known = tenure and tenure.first.at[:10] <= moment.at[:10] <= tenure.last.at[:10]
        if not known and is_signed(text, key):
            _extend(self._signed, key, moment)

    def claimed(self, key: str, at: str, file: str) -> None:
        _extend(self._claimed, key, Moment(at, None, "")).files.add(file)

    def may_precede(self, earlier: Collection[str], later: Collection[str]) -> bool:
        """Whether the keys `later` may have taken over from the keys `earlier`."""
        before, after = (
            [tenure for key in keys if (tenure := self._signed.get(key) or self._claimed.get(key))]
            for keys in (earlier, later)
        )
        return bool(before and after) and all(one.may_precede(other) for one in before for other in after)


def _extend(tenures: dict[str, _Tenure], key: str, moment: Moment) -> _Tenure:
    if not (tenure := tenures.get(key)):
        tenure = tenures[key] = _Tenure(moment, moment)
    elif moment.at > tenure.last.at:
        tenure.last = moment
    elif moment.at < tenure.first.at:
        tenure.first = moment
    return tenure


class Quorum:
    def __init__(self, trust: Trust, rotations: Iterable[Rotation], tenures: Tenures) -> None:
        self._asked = trust.quorum
        self._tenures = tenures
        self._witness: dict[str, frozenset[str]] = {}  # by each of its keys
        for keys in (*trust.together, *((each.old, each.new) for each in rotations)):
            joined = frozenset().union(*(self.keys_of(str(key)) for key in keys))
            self._witness |= dict.fromkeys(joined, joined)
        self.pinned = len({self.keys_of(str(key)) for key in trust.witness_keys})
        self.needed = trust.quorum or self.pinned

    def keys_of(self, key: str) -> frozenset[str]:
        """All that are known to be the same witness's."""
        return self._witness.get(key, frozenset([key]))

    def is_met(self, keys: Collection[str]) -> bool:
        # Where every pinned witness is asked for, it does not matter which of them may be one.
        count = self.count(keys) if self._asked else len({*map(self.keys_of, keys)})
        return count >= self.needed > 0

    def count(self, keys: Collection[str]) -> int:
        """The fewest witnesses that can have held these keys: a path cover, by bipartite matching."""
        witnesses = {self.keys_of(key) for key in keys}
        successor_of: dict[frozenset[str], frozenset[str]] = {}

        def precede(later: frozenset[str], tried: set[frozenset[str]]) -> bool:
            for earlier in witnesses:
                if earlier not in tried and self._tenures.may_precede(earlier, later):
                    tried.add(earlier)
                    if earlier not in successor_of or precede(successor_of[earlier], tried):
                        successor_of[earlier] = later
                        return True
            return False

        return sum(not precede(witness, set()) for witness in witnesses)

    def counted_once(self, keys: Collection[str]) -> list[str]:
        """Why these keys are fewer witnesses, if they are."""
        reasons = []
        for one, other in permutations(sorted(keys), 2):
            pair = f"the keys {one[:12]}… and {other[:12]}… count once"
            if other in self.keys_of(one):
                reasons += [f"{pair}: they are one witness's"] * (one < other)
            elif self._tenures.may_precede(self.keys_of(one), self.keys_of(other)):
                reasons.append(
                    f"{pair}: the second begins after the first ends, as in a rotation. "
                    "If they are two witnesses, give files from a time when both were signing"
                )
        return reasons
