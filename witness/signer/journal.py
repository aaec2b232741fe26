"""`journal.jsonl`: the second record of every head that the key has vouched for. See docs/reference/formats.md.

Its first line is a snapshot of all marks, and each later line holds those that one or more batches moved.
Each line is signed and names the hash of the one before, so the last signature vouches for all.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from hashlib import sha256

import msgspec

from witness.core.custody import ChainMark, Custody, Position, Reach
from witness.core.ed25519 import PublicKey, Signer
from witness.core.encoding import b64url, quoted
from witness.core.errors import LocalError
from witness.core.head import Head, LogId
from witness.store.logs import LogState
from witness.store.table import head_from, head_values

FILE = "journal.jsonl"
FORMAT = "witness-node.journal.v1"

_PREFIX = FORMAT.encode() + b":"
_RECORDS = 256  # a journal begins anew once it has this many, and they outweigh its snapshot

# origin, log, size, root, created_at (null for a note), the signature or the note
HeadRow = tuple[str, str, int, str, int | None, str]


class MarkRow(msgspec.Struct, array_like=True, gc=False):
    head: HeadRow
    proved_from: tuple[int, str] | None
    grown_at: int

    @property
    def state(self) -> LogState:
        start = (self.proved_from[0], bytes.fromhex(self.proved_from[1])) if self.proved_from else None
        return LogState(head_in(self.head), start, self.grown_at)


def head_row(head: Head) -> HeadRow:
    origin, name, size, root, created_at, signed = head_values(head)
    return (origin, name, size, root.hex(), created_at, signed)


def head_in(row: HeadRow) -> Head:
    return head_from((*row[:3], bytes.fromhex(row[3]), *row[4:]))


class _Header(msgspec.Struct):
    prev: str | None  # None in a snapshot
    run: str
    batch: int
    reach: Reach
    shared: bool
    pending: bool
    remote: str


class _Record(_Header):
    marks: list[MarkRow]
    chains: list[ChainMark]


class _Line(msgspec.Struct):
    format: str
    witness_public_key: str = ""
    sig: str = ""
    record: msgspec.Raw = msgspec.Raw(b"null")


@dataclass(slots=True)
class Journal:
    """What a journal says, or what a part of one does."""

    position: Position
    reach: Reach
    shared: bool = False
    pending: bool = False
    remote: str = ""
    key: PublicKey | None = None  # that signed it, where it was read
    marks: dict[LogId, LogState] = field(default_factory=dict)
    chains: dict[str, ChainMark] = field(default_factory=dict)

    @classmethod
    def of(cls, custody: Custody, marks: Iterable[LogState], chains: Iterable[ChainMark]) -> "Journal":
        by_log, by_origin = {mark.head.log: mark for mark in marks}, {chain.origin: chain for chain in chains}
        return cls(
            custody.position,
            custody.reach,
            custody.shared,
            custody.pending,
            custody.remote,
            None,
            by_log,
            by_origin,
        )

    def then(self, later: "Journal") -> "Journal":
        marks, chains = self.marks | later.marks, self.chains | later.chains
        return replace(later, marks=marks, chains=chains)

    @property
    def terms(self) -> tuple[Reach, bool, bool, str]:
        """All that it says beside its marks and its position."""
        return self.reach, self.shared, self.pending, self.remote

    @property
    def claims(self) -> list[Head | ChainMark]:
        return [*(mark.head for mark in self.marks.values()), *self.chains.values()]


@dataclass(frozen=True, slots=True)
class End:
    """Where a whole journal ends, which is all that appending to it needs."""

    position: Position
    digest: str
    records: int
    snapshot: int  # bytes
    size: int

    @property
    def is_long(self) -> bool:
        return self.records >= _RECORDS and self.size > 2 * self.snapshot


@dataclass(frozen=True, slots=True)
class Scan:
    """The records of a file that our keys signed."""

    records: list[msgspec.Raw]
    key: PublicKey | None
    end: End | None  # None: it is missing or damaged
    torn: bool  # a crash cut an append short, so nothing of that batch had left

    def read(self) -> Journal | None:
        """Of a damaged journal, it is a lower bound."""
        if not (records := [msgspec.json.decode(raw, type=_Record) for raw in self.records]):
            return None
        last = records[-1]
        marks = {(row.head[0], row.head[1]): row for record in records for row in record.marks}
        return Journal(
            Position(last.run, last.batch),
            last.reach,
            last.shared,
            last.pending,
            last.remote,
            self.key,
            {LogId(*log): row.state for log, row in marks.items()},
            {chain.origin: chain for record in records for chain in record.chains},
        )


def scan(content: bytes, keys: Collection[PublicKey]) -> Scan:
    *texts, rest = content.replace(b"\r\n", b"\n").split(b"\n")
    found: list[tuple[msgspec.Raw, _Header, PublicKey]] = []
    whole = bool(texts)
    for text in reversed(texts):
        vouched = bool(found) and _digest(text) == found[-1][1].prev
        opened = _open(text, keys, found[-1][2] if vouched else None)
        whole = whole and opened is not None and (vouched or not found)
        found += [opened] if opened else []
    end = None
    if whole and found[-1][1].prev is None:
        last = found[0][1]
        end = End(Position(last.run, last.batch), _digest(texts[-1]), len(texts), len(texts[0]), len(content))
    return Scan([raw for raw, _, _ in reversed(found)], found[0][2] if found else None, end, bool(rest))


def _open(
    text: bytes, keys: Collection[PublicKey], vouched_by: PublicKey | None
) -> tuple[msgspec.Raw, _Header, PublicKey] | None:
    try:
        line = msgspec.json.decode(text, type=_Line)
        key = vouched_by or next((key for key in keys if str(key) == line.witness_public_key), None)
        prefix = line.format.encode() + b":"
        if not (key and (vouched_by or key.verifies_text(line.sig, prefix + bytes(line.record)))):
            return None
        if line.format == FORMAT:
            return line.record, msgspec.json.decode(line.record, type=_Header), key
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None
    if line.format.startswith("witness-node.journal."):
        raise LocalError(
            f"{FILE} has the format {quoted(line.format)}, from a newer release. Upgrade witness-node."
        )
    return None


def seal(journal: Journal, after: End | None, signer: Signer) -> tuple[bytes, End]:
    """A line to append or, with nothing to come after, a whole file. Also gives the new end."""
    marks = [
        MarkRow(head_row(s.head), s.proved_from and (s.proved_from[0], s.proved_from[1].hex()), s.grown_at)
        for _, s in sorted(journal.marks.items())
    ]
    chains, prev = sorted(journal.chains.values()), after.digest if after else None
    (run, batch), (reach, shared, pending, remote) = journal.position, journal.terms
    record = msgspec.json.encode(_Record(prev, run, batch, reach, shared, pending, remote, marks, chains))
    signature = b64url(signer.sign(_PREFIX + record))
    text = msgspec.json.encode(_Line(FORMAT, str(signer.public_key), signature, msgspec.Raw(record)))
    records, snapshot, size = (after.records, after.snapshot, after.size) if after else (0, len(text), 0)
    return text + b"\n", End(journal.position, _digest(text), records + 1, snapshot, size + len(text) + 1)


def _digest(text: bytes) -> str:
    return sha256(text).hexdigest()
