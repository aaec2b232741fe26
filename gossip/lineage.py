"""Another witness's keys: the one that was pinned, and the rotations that we have followed from it.

Invariants:
- A rotation counts only if the old key and the new both signed it, and its time has come.
- A key has one successor, for good, and a key that was given up never counts again.
"""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import msgspec

from witness.core.ed25519 import PublicKey
from witness.core.errors import Invalid, Outage
from witness.f916.witness_rotation import ROTATIONS_FILE, Rotation, chain_through, read_record
from witness.store.store import Tx
from witness.system.clock import DAY
from witness.system.files import decode_text
from witness.system.http import Http, Request
from witness.system.urls import beside

SUCCESSOR = "successor-of/"  # the prefix of stored values, by the key that was given up
MAX_ROTATIONS = 16  # in a message, and followed at once
SKEW = 600_000

_MAX_RECORD = 1 << 20


class Succession(msgspec.Struct, frozen=True):
    key: str
    starts_at: int
    followed_at: int


Successions = Mapping[str, Succession]


def successions(tx: Tx) -> Successions:
    return msgspec.convert(tx.values.under(SUCCESSOR), dict[str, Succession])


@dataclass(frozen=True, slots=True)
class Lineage:
    key: PublicKey  # in force
    former: Mapping[PublicKey, Succession]  # oldest first

    @classmethod
    def of(cls, pinned: PublicKey, known: Successions) -> Self:
        key, former = pinned, dict[PublicKey, Succession]()
        while key not in former and (step := known.get(str(key))):
            former[key], key = step, PublicKey.parse(step.key)
        return cls(key, former)

    def __contains__(self, key: object) -> bool:
        return key == self.key or key in self.former

    @property
    def last(self) -> Succession | None:
        return [*self.former.values()][-1] if self.former else None

    def held(self, key: PublicKey, at: int) -> bool:
        """Whether that was its key at that time."""
        return key == self.key or (key in self.former and at < self.former[key].starts_at + SKEW)


def onward(
    key: PublicKey, known: Successions, offered: Iterable[Rotation], barred: Collection[str]
) -> list[Rotation]:
    """Of verified rotations, those that lead on from `key`. None, if they contradict each other.

    A witness rotates at most once a day, and holding it to that bounds what it can make us store and report.
    """
    try:
        chain = [] if str(key) in known else chain_through(key, offered)
    except Invalid:
        return []
    earlier, found = [step for step in known.values() if step.key == str(key)], list[Rotation]()
    day = max((max(step.starts_at, step.followed_at - 2 * DAY) // DAY for step in earlier), default=-1)
    for rotation in chain:
        if found or rotation.old == key:
            if str(rotation.new) in {*barred, *known} or rotation.starts_at // DAY <= day:
                break
            found.append(rotation)
            day = rotation.starts_at // DAY
    return found[:MAX_ROTATIONS]


def verified(items: Iterable[object]) -> list[Rotation]:
    """The rotations of a gossip message. Statements are for directories, and are not read."""
    found = []
    for item in items:
        with suppress(Invalid):
            found += [Rotation.open(item | {"statements": []})] if isinstance(item, dict) else []
    return found


async def published(http: Http, *urls: str) -> list[Rotation]:
    """The record at the first of these URLs that has one."""
    for url in dict.fromkeys(urls):
        with suppress(Outage, Invalid):
            if (answer := await http.fetch(Request(url), _MAX_RECORD)).status == 200:
                return read_record(decode_text(answer.body, ROTATIONS_FILE))
    return []


async def of_feed(http: Http, url: str) -> list[Rotation]:
    """From beside the feed, or from the folder above, where a node's `public_dir` has them."""
    return await published(http, beside(url, ROTATIONS_FILE), beside(url, ROTATIONS_FILE, up=1))


async def of_node(http: Http, *bases: str) -> list[Rotation]:
    return await published(http, *(f"{base}/public/{ROTATIONS_FILE}" for base in bases))
