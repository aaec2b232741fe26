"""What became of each entry from one branch to the other. This is a reading of the entries, and no proof."""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from witness.core.jsontext import Json


@dataclass(frozen=True, slots=True)
class Entry:
    index: int
    leaf: bytes
    content: Hashable  # equal for the same entry, wherever it stands
    text: str
    who: str | None = None
    likeness: tuple[Hashable, ...] = ()  # sharing any of these, two entries are versions of one
    whole: Json = field(default_factory=dict)


class Kind(StrEnum):
    DROPPED = "dropped"
    CHANGED = "changed"
    REORDERED = "reordered"
    ADDED = "added"


class Change(NamedTuple):
    kind: Kind
    before: Entry | None
    after: Entry | None


class Stretch(NamedTuple):
    entries: Sequence[Entry]  # from where the branches part, with none missing
    whole: bool  # they reach the branch's head


def changes(before: Stretch, after: Stretch) -> list[Change]:
    """Gravest first. Near the end of a stretch that is not whole, what it lacks may only be unread."""
    old, new = before.entries, after.entries
    same = _pair(
        {at: (entry.content,) for at, entry in enumerate(old)}, {at: (e.content,) for at, e in enumerate(new)}
    )
    in_order = _longest_in_order(sorted(same.items()))
    taken = set(same.values())
    versions = _pair(
        {at: entry.likeness for at, entry in enumerate(old) if at not in same},
        {at: entry.likeness for at, entry in enumerate(new) if at not in taken},
    )
    # An entry of no known format is a version of the one that alone has taken its place.
    for (a, b), following in zip([(-1, -1), *in_order], in_order, strict=False):
        if (
            following == (a + 2, b + 2)
            and a + 1 not in same
            and b + 1 not in taken
            and not old[a + 1].likeness
        ):
            versions[a + 1] = b + 1
    taken |= set(versions.values())
    last_old, last_new = in_order[-1] if in_order else (0, 0)
    dropped = (
        at for at in range(len(old) if after.whole else last_old) if at not in same and at not in versions
    )
    added = (at for at in range(len(new) if before.whole else last_new) if at not in taken)
    return [
        *(Change(Kind.DROPPED, old[at], None) for at in dropped),
        *(Change(Kind.CHANGED, old[a], new[b]) for a, b in sorted(versions.items())),
        *(Change(Kind.REORDERED, old[a], new[b]) for a, b in sorted(same.items() - set(in_order))),
        *(Change(Kind.ADDED, None, new[at]) for at in added),
    ]


def _pair(old: dict[int, tuple[Hashable, ...]], new: dict[int, tuple[Hashable, ...]]) -> dict[int, int]:
    """Each old place with the first free new one that shares a key. Earlier keys are tried first."""
    places: dict[Hashable, deque[int]] = defaultdict(deque)
    for at, keys in new.items():
        for key in keys:
            places[key].append(at)
    pairs, taken = dict[int, int](), set[int]()
    for rank in range(max(map(len, old.values()), default=0)):
        for at, keys in old.items():
            free = places.get(keys[rank]) if rank < len(keys) else None
            while free and at not in pairs:
                if (other := free.popleft()) not in taken:
                    pairs[at] = other
                    taken.add(other)
    return pairs


def _longest_in_order(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The most pairs that keep their order, by patience sorting. The others are what has moved."""
    ends: list[int] = []  # for each length, the pair that ends the best run of it
    earlier: list[int | None] = []
    for number, (_, place) in enumerate(pairs):
        length = bisect_left(ends, place, key=lambda end: pairs[end][1])
        earlier.append(ends[length - 1] if length else None)
        ends[length : length + 1] = [number]
    run, at = [], ends[-1] if ends else None
    while at is not None:
        run.append(pairs[at])
        at = earlier[at]
    return run[::-1]
