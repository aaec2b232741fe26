"""`state.json`: all that a fresh start needs beside the journal and the day files. It holds no secret.

`sig` signs the format's name, a colon, and the JSON of `rev` and `state`: compact, ASCII, with sorted keys.
"""

import json
from collections.abc import Collection, Iterable
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from witness.core.custody import Position, Reach
from witness.core.ed25519 import PublicKey, Signer
from witness.core.encoding import b64url, quoted
from witness.core.errors import Invalid, LocalError
from witness.core.findings import Kind
from witness.core.head import LogId
from witness.core.jsontext import Json, load_object
from witness.incidents import WITHHELD, withheld
from witness.signer import chain
from witness.signer.journal import HeadRow, Journal, MarkRow, head_in, head_row
from witness.signer.signedlines import signed_lines
from witness.store.incidents import Incident
from witness.store.outbox import Owed
from witness.store.questions import Question
from witness.store.store import Tx
from witness.store.watches import Scan
from witness.system.files import read_text
from witness.watch import progress

FILE = "state.json"
FORMAT = "witness-node.state.v2"

_FIRST_FORMAT = "witness-node.state.v1"
_MAX_FILE = 1 << 30
_CLOSED_INCIDENTS = 100  # beside every diverged one
_VALUES_AT_ONCE = 2000


class _Question(msgspec.Struct, array_like=True, gc=False):
    head: HeadRow
    asker: str
    asked_at: int
    failing_since: int | None
    unseen_since: int | None

    def restored(self) -> Question:
        return Question(
            head_in(self.head),
            self.asker,
            hearsay=False,
            asked_at=self.asked_at,
            failures=int(self.failing_since is not None),
            failing_since=self.failing_since,
            unseen_since=self.unseen_since,
        )


class State(msgspec.Struct, kw_only=True):
    incidents: list[Incident]
    evidence: dict[str, list[str]]  # by incident, each as JSON text
    retirements: list[tuple[LogId, int]] = []
    retired_unsigned: list[HeadRow] = []  # the last heads of those retired logs that no journal names
    questions: list[_Question]
    alerts: list[Owed]
    values: Json
    scans: list[Scan] = []


class Published(NamedTuple):
    rev: int
    digest: bytes
    key: PublicKey
    state: State
    journal: Journal | None  # the first format held the marks too


def digest_of(body: bytes, key: PublicKey) -> bytes:
    """Equal where writing the file again would change only its revision."""
    return hash_of([key.raw, body])


def hash_of(parts: Iterable[bytes]) -> bytes:
    digest = sha256()
    for part in parts:
        digest.update(part)
    return digest.digest()


def stored_body(tx: Tx) -> bytes:
    """The values come last, and a page at a time: each listed log is one."""
    body, last = bytearray(body_of(_all_but_values(tx)).removesuffix(b"}}")), ""
    while page := tx.values.public(last, _VALUES_AT_ONCE):
        body += b"," * bool(last) + _compact(page)[1:-1]
        last = next(reversed(page))
    body += b"}}"
    return bytes(body)


def _all_but_values(tx: Tx) -> State:
    diverged = tx.incidents.diverged()
    incidents = {i.id: i for i in (*tx.incidents.open(), *diverged, *tx.incidents.closed(_CLOSED_INCIDENTS))}
    private = tx.matches.owed()
    return State(
        scans=progress.published(tx),
        retirements=(retirements := tx.logs.retirements()),
        retired_unsigned=[
            head_row(last.head)
            for log, _ in retirements
            if (last := tx.logs.get(log)) and last.retired and not tx.marks.get(log)
        ],
        incidents=[
            replace(i, detail=WITHHELD) if i.kind is Kind.PUBLISH_FAILED else i
            for _, i in sorted(incidents.items())
        ],
        evidence={i.id: [json.dumps(item) for item in tx.incidents.evidence_of(i.id)] for i in diverged},
        questions=[
            _Question(head_row(q.head), q.asker, q.asked_at, q.failing_since, q.unseen_since)
            for q in tx.questions.firsthand()
        ],
        alerts=[
            Owed(
                o.id,
                o.channel,
                o.incident,
                withheld(o.alert),
                0 if o.attempts else o.due_at,
                min(o.attempts, 1),
            )
            for o in tx.outbox.all()
            if o.incident and o.incident not in private
        ],
        values={},
    )


def _compact(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def body_of(state: State) -> bytes:
    return _compact(msgspec.to_builtins(state))


def _signed(format: str, rev: int, body: bytes) -> bytes:
    return b'%s:{"rev":%d,"state":%s}' % (format.encode(), rev, body)


def seal(rev: int, body: bytes, signer: Signer) -> list[bytes]:
    """The file's bytes, in parts."""
    signature = b64url(signer.sign(_signed(FORMAT, rev, body)))
    header = {"format": FORMAT, "witness_public_key": str(signer.public_key), "sig": signature, "rev": rev}
    return [json.dumps(header)[:-1].encode(), b', "state":\n', body, b"}\n"]


class OfAnotherKey(Invalid):
    pass


def read_state(path: Path, ours: Collection[PublicKey]) -> Published:
    """Raises `Invalid` unless one of our keys signed it."""
    document = load_object(read_text(path, _MAX_FILE), FILE)
    format, rev, body = str(document.get("format")), document.get("rev"), _compact(document.get("state"))
    if format not in (FORMAT, _FIRST_FORMAT) and format.startswith("witness-node.state."):
        raise LocalError(
            f"{FILE} has the format {quoted(format)}, from a newer release. Upgrade witness-node."
        )
    key = PublicKey.parse(document.get("witness_public_key"), f"the key in {FILE}")
    known = format in (FORMAT, _FIRST_FORMAT)
    if not (
        known and type(rev) is int and key.verifies_text(document.get("sig"), _signed(format, rev, body))
    ):
        raise Invalid(f"{FILE} has been changed since it was signed")
    if key not in ours:
        raise OfAnotherKey(f"{FILE} is signed by another witness: {key}")
    state, journal = msgspec.convert(document["state"], State), None
    if format == _FIRST_FORMAT:
        state, journal = _from_first_format(document["state"], state, key, ours)
    return Published(rev, digest_of(body, key), key, state, journal)


def _from_first_format(
    fields: Json, state: State, key: PublicKey, ours: Collection[PublicKey]
) -> tuple[State, Journal]:
    marks = [msgspec.convert(row[:3], MarkRow).state for row in fields["logs"]]
    retired = [(mark.head.log, 1) for mark, row in zip(marks, fields["logs"], strict=True) if row[3]]
    lines = sorted((item.line for item in signed_lines(fields["tips"], ours)), key=lambda line: line.seq)
    journal = Journal(
        Position("", 0),
        Reach.GIT if lines else Reach.NONE,
        key=key,
        marks={mark.head.log: mark for mark in marks},
        chains={line.log.origin: chain.mark_of(line) for line in lines},
    )
    spent = ("has-cosigned/", "clashing-lines/")
    values = {name: value for name, value in state.values.items() if not name.startswith(spent)}
    return replace(state, retirements=retired, values=values), journal
