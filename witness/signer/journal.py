"""`journal.jsonl`: the second record of every head that the key has vouched for. See docs/reference/formats.md.

Its first line is a snapshot of all marks, and each later line holds those that one or more batches moved.
Each line is signed and names the hash of the one before, so the last signature vouches for all.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Generic, NamedTuple, TypeVar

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


class _Log(msgspec.Struct, array_like=True, frozen=True, order=True, gc=False):
    """The start of a `HeadRow`."""

    origin: str
    name: str


class _LogOfMark(msgspec.Struct, array_like=True, gc=False):
    log: _Log


_Mark = TypeVar("_Mark")  # a `MarkRow`, its text, or only its log


class _Record(_Header, Generic[_Mark]):
    marks: list[_Mark]
    chains: list[ChainMark]


class _Line(msgspec.Struct):
    format: str
    witness_public_key: str = ""
    sig: str = ""
    record: msgspec.Raw = msgspec.Raw(b"null")


_LOG_OF = msgspec.json.Decoder(_LogOfMark).decode
_LINES = msgspec.json.Encoder()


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

    def between(self, after: int, last: int) -> Journal | None:
        """What the records of those batches say."""
        if after >= last:  # as after a clean stop, which spares a pass over the file
            return None
        within = [raw for raw in self.records if after < msgspec.json.decode(raw, type=_Header).batch <= last]
        return replace(self, records=within).read()

    def read(self) -> Journal | None:
        """Of a damaged journal, it is a lower bound."""
        if not (records := [msgspec.json.decode(raw, type=_Record[MarkRow]) for raw in self.records]):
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
    lines = content.replace(b"\r\n", b"\n")
    records: list[msgspec.Raw] = []
    newest: _Opened | None = None
    oldest: _Opened | None = None
    whole = True
    for text in _from_the_last(lines):
        vouched_by = oldest.key if oldest and _digest(text) == oldest.header.prev else None
        opened = _open(text, keys, vouched_by)
        whole = whole and opened is not None and bool(vouched_by or not oldest)
        if opened:
            records.append(opened.record)
            newest, oldest = newest or opened, opened
    end = None
    if whole and newest and oldest and oldest.header.prev is None:
        position = Position(newest.header.run, newest.header.batch)
        end = End(position, _digest(newest.text), len(records), len(oldest.text), len(content))
    return Scan(records[::-1], newest.key if newest else None, end, lines[-1:] not in (b"", b"\n"))


def _from_the_last(content: bytes) -> Iterator[memoryview]:
    """The whole lines, without copying them."""
    view, end = memoryview(content), content.rfind(b"\n")
    while end >= 0:
        before = content.rfind(b"\n", 0, end)
        yield view[before + 1 : end]
        end = before


class _Opened(NamedTuple):
    text: memoryview
    record: msgspec.Raw
    header: _Header
    key: PublicKey


def _open(text: memoryview, keys: Collection[PublicKey], vouched_by: PublicKey | None) -> _Opened | None:
    try:
        line = msgspec.json.decode(text, type=_Line)
        key = vouched_by or next((key for key in keys if str(key) == line.witness_public_key), None)
        prefix = line.format.encode() + b":"
        if not (key and (vouched_by or key.verifies_text(line.sig, prefix + line.record))):
            return None
        if line.format == FORMAT:
            return _Opened(text, line.record, msgspec.json.decode(line.record, type=_Header), key)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None
    if line.format.startswith("witness-node.journal."):
        raise LocalError(
            f"{FILE} has the format {quoted(line.format)}, from a newer release. Upgrade witness-node."
        )
    return None


def seal(journal: Journal, after: End | None, signer: Signer) -> tuple[bytes, End]:
    """A line to append or, with nothing to come after, a whole file. Also gives the new end."""
    marks = [_mark_row(state) for _, state in sorted(journal.marks.items())]
    return seal_record(_record(journal, after, marks), journal.position, after, signer)


def snapshot(earlier: Scan, news: Journal) -> bytes:
    """The record of both together. Marks are carried over as text, since decoded they take six times the room."""
    marks: dict[_Log, MarkRow | msgspec.Raw] = {}
    chains: dict[str, ChainMark] = {}
    for raw in earlier.records:
        record = msgspec.json.decode(raw, type=_Record[msgspec.Raw])
        marks.update((_LOG_OF(text).log, text) for text in record.marks)
        chains.update((chain.origin, chain) for chain in record.chains)
    whole = replace(news, marks={}, chains=chains).then(news)
    marks.update((_Log(*log), _mark_row(state)) for log, state in whole.marks.items())
    return _record(whole, None, [marks[log] for log in sorted(marks)])


def _mark_row(state: LogState) -> MarkRow:
    start = state.proved_from
    return MarkRow(head_row(state.head), start and (start[0], start[1].hex()), state.grown_at)


def _record(journal: Journal, after: End | None, marks: list[_Mark]) -> bytes:
    chains, prev = sorted(journal.chains.values()), after.digest if after else None
    (run, batch), (reach, shared, pending, remote) = journal.position, journal.terms
    return msgspec.json.encode(_Record(prev, run, batch, reach, shared, pending, remote, marks, chains))


def seal_record(record: bytes, position: Position, after: End | None, signer: Signer) -> tuple[bytes, End]:
    signature = b64url(signer.sign(_PREFIX + record))
    line = _LINES.encode_lines([_Line(FORMAT, str(signer.public_key), signature, msgspec.Raw(record))])
    text = memoryview(line)[:-1]
    records, first, size = (after.records, after.snapshot, after.size) if after else (0, len(text), 0)
    return line, End(position, _digest(text), records + 1, first, size + len(line))


def _digest(text: bytes | memoryview) -> str:
    return sha256(text).hexdigest()
