"""Reading our lines from a reader's place on.

A cursor names, for each registry's folder, the `seq` of the last line read: `a.example:12,b.example:7`.
That is a place in the signed chain and not in the store, so it outlives the store.
"""

import heapq
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import msgspec

from witness.core.encoding import quoted
from witness.core.errors import Invalid
from witness.publish.shapes import Lines
from witness.signer.release import Released
from witness.store.lines import Line
from witness.store.store import Tx
from witness.system.urls import folder_of

START = "0"

_PLACE = re.compile(r"([a-z0-9_.-]{1,300}):([0-9]{1,16})")


@dataclass(frozen=True, slots=True)
class Cursor:
    places: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str) -> Self:
        matches = [] if text in ("", START) else [_PLACE.fullmatch(part) for part in text.split(",")]
        if not all(matches):
            raise Invalid(f'a cursor is "{START}", or like "registry.example:12", not {quoted(text)}')
        return cls({match[1]: int(match[2]) for match in matches if match})

    def past(self, line: Line) -> "Cursor":
        return Cursor({**self.places, folder_of(line.log.origin): line.seq})

    def __str__(self) -> str:
        return ",".join(f"{folder}:{seq}" for folder, seq in sorted(self.places.items())) or START


@dataclass(frozen=True, slots=True)
class Page:
    lines: list[Line]
    cursor: Cursor  # past the last of them
    more: bool

    def body(self) -> bytes:
        """JSON in which each line has the bytes that it has in its day file."""
        lines = [msgspec.Raw(line.text) for line in self.lines]
        return msgspec.json.encode(Lines(lines, str(self.cursor), self.more))


def page(tx: Tx, cursor: Cursor, registry: str | None, limit: int, released: Released) -> Page:
    """The next lines, oldest first, of one registry or of all."""
    chains = [
        released.lines(tx, origin, cursor.places.get(folder_of(origin), 0), limit + 1)
        for origin in ([registry] if registry else tx.lines.origins())
    ]
    lines = list(heapq.merge(*chains, key=lambda line: line.at))
    for line in lines[:limit]:
        cursor = cursor.past(line)
    return Page(lines[:limit], cursor, len(lines) > limit)
