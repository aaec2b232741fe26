"""What the lines of a feed show: registry-signed heads, and which of them its witness countersigned."""

from collections import defaultdict, deque
from contextlib import suppress
from functools import lru_cache, partial
from hashlib import sha256
from typing import NamedTuple

from gossip.lineage import SKEW, Lineage
from witness.core.ed25519 import PublicKey
from witness.core.encoding import MAX_SAFE_INTEGER
from witness.core.errors import Invalid
from witness.core.findings import Level
from witness.core.head import Head, LogId, Stamp
from witness.core.jsontext import Json, load_object
from witness.evidence.pins import Pins
from witness.f916.lines import COUNTERSIGNED, HEAD_FIELDS, countersigned_by, heads_in, line_signed_by
from witness.system.clock import read_iso
from witness.system.urls import canonical_origin

_REMEMBERED = 4096
_CREDITED = 64  # the last lines of each log: a countersignature counts only as its witness's newest word
_COUNTERSIGNATURE = ("at", "registry", "log", "tree_size", "root", "witness_sig", "witness_public_key")

Moment = tuple[int, int]  # a line's time and its seq. Files are not read in the order of their lines


class Refusal(NamedTuple):
    moment: Moment  # with a seq only if it is signed whole
    diverged: bool  # its witness says that it has evidence

    def joined(self, other: "Refusal") -> "Refusal":
        """One that stands for as long as either does."""
        later = max(self, other)
        return later._replace(moment=(later.moment[0], max(self.moment[1], other.moment[1])))


class Furthest(NamedTuple):
    """A log's last countersignature of its largest head. It is verified only if a refusal depends on it."""

    head: Head
    moment: Moment
    line: Json


class Sightings:
    """Takes lines of any shape. A line's status is an opinion: only signatures accuse or vouch."""

    def __init__(self, pins: Pins, key: PublicKey | Lineage | None = None) -> None:
        self._pins = pins
        self.keys_held = Lineage(key, {}) if isinstance(key, PublicKey) else key
        self._signed_at = 0  # the time of `last_signer`'s line
        self._opened: dict[bytes, Head] = {}
        self._heads: dict[Head, bool] = {}
        self._last_signer: PublicKey | None = None
        self._unchecked: dict[LogId, deque[tuple[int, Head, Json]]] = defaultdict(
            partial(deque, maxlen=_CREDITED)
        )
        self.earlier: list[Head] = []  # of lines that were read before, or should have been
        self.refused: set[Head] = set()  # those that its witness, at its last word, would not sign
        self.refusals: dict[Head, Refusal] = {}  # the latest of each head, short of mere outages
        self.furthest: dict[LogId, Furthest] = {}
        self.lines = 0
        self.unused = 0  # lines without a head that verifies
        self.objects = 0  # lines that are JSON objects
        self.newest = 0  # the latest `at` of a line with such a head
        self.registry: str | None = None  # the origin that those lines name

    @property
    def heads(self) -> dict[Head, bool]:
        """In order of appearance; true if one of the last lines is the pinned witness's countersignature."""
        self._check_countersignatures()
        return self._heads

    @property
    def head_count(self) -> int:
        return len(self._heads)

    @property
    def last_signer(self) -> PublicKey | None:
        """Where a key is pinned: whose countersignature came last."""
        self._check_countersignatures()
        return self._last_signer

    def take(self, text: bytes | str | None) -> Json:
        """Take one line, or None for one that is too long. Gives its fields, if it has any."""
        self.lines += 1
        try:
            line = load_object(text or "", "a line")
        except Invalid:
            self.unused += 1
            return {}
        self.objects += 1
        heads = [head for row in heads_in(line) if (head := self._open(row, line))]
        if not heads:
            self.unused += 1
            return line
        moment = time_of(line), seq_of(line)
        self.newest = max(self.newest, moment[0])
        self.registry = self.registry or _origin_in(line)
        for head in heads:
            self._heads.setdefault(head, False)
        if str(line.get("status")).startswith("refused"):
            self.refused.update(heads)
            from witness.verify.lines import Line  # refusals are rare, and every round loads this module

            if Line(status=str(line["status"]), consistency=str(line.get("consistency"))).accuses:
                seq = moment[1] if self.is_signed_whole(line) else 0
                refusal = Refusal((moment[0], seq), line.get("level") == Level.DIVERGED)
                self.refusals[heads[0]] = max(refusal, self.refusals.get(heads[0], refusal))
        elif line.get("witness_sig"):
            self._take_countersignature(heads[0], moment, line)
        if self.keys_held and "witness_sig" in line:
            self._unchecked[heads[0].log].append(
                (self.lines, heads[0], {name: line.get(name) for name in _COUNTERSIGNATURE})
            )
        return line

    def _take_countersignature(self, head: Head, moment: Moment, line: Json) -> None:
        if not (refusal := self.refusals.get(head)) or not _is_before(moment, refusal.moment):
            self.refused.discard(head)
        if not (last := self.furthest.get(head.log)) or (head.size, moment) >= (last.head.size, last.moment):
            self.furthest[head.log] = Furthest(head, moment, line)

    def ends(self, log: LogId, refusal: Refusal, signed_size: int, now: int) -> bool:
        """Whether its witness has countersigned the log since. It had reached `signed_size` before.

        Whoever serves the feed can append an old line again, and only a line that is signed whole has a signed time.
        """
        if not (last := self.furthest.get(log)) or last.moment <= refusal.moment:
            return False
        if seq := refusal.moment[1]:
            # A lower seq is of a new chain, unless a clock that was ahead has dated it.
            return (last.moment[1] > seq or last.moment[0] <= now + SKEW) and self.is_signed_whole(last.line)
        key = self.key_of(last.line)
        return last.head.size >= signed_size and (
            not key or countersigned_by(last.line | {"status": COUNTERSIGNED}, key)
        )

    def is_signed_whole(self, line: Json) -> bool:
        """By the pinned witness, or else by the key that it names."""
        try:
            return "line_sig" in line and line_signed_by(
                line, self.key_of(line) or PublicKey.parse(line.get("witness_public_key"))
            )
        except Invalid:
            return False

    def take_again(self, line: Json) -> None:
        """A line of an older copy. Its heads count, but it says nothing of where its witness stands now."""
        self.earlier += [head for row in heads_in(line) if (head := self._open(row, line))]

    def key_of(self, line: Json) -> PublicKey | None:
        """Where a witness is pinned, the key of its that may have signed this line."""
        with suppress(Invalid):
            named = PublicKey.parse(line.get("witness_public_key"))
            if self.keys_held and self.keys_held.held(named, time_of(line)):
                return named
        return self.keys_held.key if self.keys_held else None

    def _open(self, row: Json, line: Json) -> Head | None:
        """Half of a real feed repeats one idle head, so each distinct signature is checked once."""
        name = sha256(ascii([line.get("registry"), *map(row.get, HEAD_FIELDS)]).encode()).digest()
        if name not in self._opened:
            if len(self._opened) >= _REMEMBERED:
                self._opened.clear()
            try:
                self._opened[name] = self._pins.open(row | {"registry": line.get("registry")})
            except Invalid:
                return None
        return self._opened[name]

    def _check_countersignatures(self) -> None:
        waiting = sorted(item for lines in self._unchecked.values() for item in lines)
        self._unchecked.clear()
        for _, head, line in waiting:
            assert self.keys_held
            self._credit(head, line, self.keys_held)

    def _credit(self, head: Head, line: Json, keys: Lineage) -> None:
        signer, at = keys.key, time_of(line)
        with suppress(Invalid):
            signer = PublicKey.parse(line.get("witness_public_key"))
        # A former key's thief can backdate a line, but not the head that the registry signed.
        held = keys.held(signer, max(at, head.signed.created_at if isinstance(head.signed, Stamp) else 0))
        counts_as = keys.key if held else signer
        known = counts_as == self._last_signer and (self._heads[head] or not held)
        # The status is unsigned, and the origin is whatever its operator typed: an alias too.
        if known or countersigned_by(line | {"status": COUNTERSIGNED}, signer):
            self._heads[head] |= held
            if at >= self._signed_at or not at:
                self._last_signer, self._signed_at = counts_as, at


def _is_before(one: Moment, other: Moment) -> bool:
    return one < other and one[1] <= other[1]


def time_of(line: Json) -> int:
    """When a line says that it was written, or 0."""
    return _instant(at) if isinstance(at := line.get("at"), str) and len(at) <= 64 else 0


@lru_cache(maxsize=64)  # the lines of one run share their time, and each is asked for it more than once
def _instant(text: str) -> int:
    try:
        return max(0, read_iso(text, "at"))
    except Invalid:
        return 0


def seq_of(line: Json) -> int:
    """Its place in its witness's chain, or 0."""
    return line["seq"] if type(line.get("seq")) is int and 0 < line["seq"] <= MAX_SAFE_INTEGER else 0


def _origin_in(line: Json) -> str | None:
    try:
        return canonical_origin(line["registry"]) if isinstance(line.get("registry"), str) else None
    except Invalid:
        return None
