"""`state.json`: all that a fresh start needs beside the day files. It is signed, and holds no secret.

`sig` signs `witness-node.state.v1:` and the JSON of `rev` and `state`, compact, ASCII, with sorted keys.
"""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from witness.core.ed25519 import PublicKey, Signer
from witness.core.encoding import b64url, quoted
from witness.core.errors import Invalid, LocalError
from witness.core.findings import Kind
from witness.core.head import Head
from witness.core.jsontext import Json, load_object
from witness.incidents import WITHHELD, withheld
from witness.store.incidents import Incident
from witness.store.lines import OURSELVES
from witness.store.logs import LogState
from witness.store.outbox import Owed
from witness.store.questions import Question
from witness.store.store import Tx
from witness.store.table import head_from, head_values
from witness.system.files import read_text

FILE = "state.json"
FORMAT = "witness-node.state.v1"

_MAX_FILE = 1 << 30
_CLOSED_INCIDENTS = 100  # beside every diverged one

# origin, log, size, root, created_at (null for a note), the signature or the note
_HeadRow = tuple[str, str, int, str, int | None, str]


class _Log(msgspec.Struct, array_like=True, gc=False):
    head: _HeadRow
    proved_from: tuple[int, str] | None
    grown_at: int
    retired: bool


class _Question(msgspec.Struct, array_like=True, gc=False):
    head: _HeadRow
    asker: str
    asked_at: int
    failing_since: int | None
    unseen_since: int | None


class State(msgspec.Struct, kw_only=True):
    logs: list[_Log]
    tips: list[str]  # our furthest lines
    incidents: list[Incident]
    evidence: dict[str, list[str]]  # by incident, each as JSON text
    questions: list[_Question]
    alerts: list[Owed]
    values: Json

    def log_states(self) -> Iterator[LogState]:
        for log in self.logs:
            start = (log.proved_from[0], bytes.fromhex(log.proved_from[1])) if log.proved_from else None
            yield LogState(_head(log.head), start, log.grown_at, log.retired)

    def open_questions(self) -> list[Question]:
        return [
            Question(
                _head(q.head), q.asker, False, q.asked_at, 0, None, failures, q.failing_since, q.unseen_since
            )
            for q in self.questions
            for failures in [int(q.failing_since is not None)]
        ]


class Published(NamedTuple):
    rev: int
    digest: bytes
    state: State


def digest_of(body: bytes, key: PublicKey) -> bytes:
    """Equal where writing the file again would change only its revision."""
    digest = sha256(key.raw)
    digest.update(body)
    return digest.digest()


def _row(head: Head) -> _HeadRow:
    origin, name, size, root, created_at, signed = head_values(head)
    return (origin, name, size, root.hex(), created_at, signed)


def _head(row: _HeadRow) -> Head:
    return head_from((*row[:3], bytes.fromhex(row[3]), *row[4:]))


def collect(tx: Tx) -> State:
    diverged = tx.incidents.diverged()
    incidents = {i.id: i for i in (*tx.incidents.open(), *diverged, *tx.incidents.closed(_CLOSED_INCIDENTS))}
    return State(
        logs=[
            _Log(
                _row(s.head),
                (s.proved_from[0], s.proved_from[1].hex()) if s.proved_from else None,
                s.grown_at,
                s.retired,
            )
            for s in tx.logs.each()
        ],
        tips=sorted({text.decode() for _, text in tx.tips.changed(OURSELVES, 0, 2**31)}),
        incidents=[
            replace(i, detail=WITHHELD) if i.kind is Kind.PUBLISH_FAILED else i
            for _, i in sorted(incidents.items())
        ],
        evidence={i.id: [json.dumps(item) for item in tx.incidents.evidence_of(i.id)] for i in diverged},
        questions=[
            _Question(_row(q.head), q.asker, q.asked_at, q.failing_since, q.unseen_since)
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
            if o.incident
        ],
        values=tx.values.public(),
    )


def _compact(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def body_of(state: State) -> bytes:
    """The logs are encoded in pieces: one call for them all would hold up every other thread."""
    rest = asdict(replace(state, logs=[]))
    fields = {name: _compact(msgspec.to_builtins(value)) for name, value in rest.items()}
    pieces = (state.logs[start : start + 500] for start in range(0, len(state.logs), 500))
    fields["logs"] = b"[%s]" % b",".join(_compact(msgspec.to_builtins(piece))[1:-1] for piece in pieces)
    return b"{%s}" % b",".join(b'"%s":%s' % (name.encode(), fields.pop(name)) for name in sorted(fields))


def _signed(rev: int, body: bytes) -> bytes:
    return b'%s:{"rev":%d,"state":%s}' % (FORMAT.encode(), rev, body)


def seal(rev: int, body: bytes, signer: Signer) -> list[bytes]:
    """The file's bytes, in parts."""
    signature = b64url(signer.sign(_signed(rev, body)))
    header = {"format": FORMAT, "witness_public_key": str(signer.public_key), "sig": signature, "rev": rev}
    return [json.dumps(header)[:-1].encode(), b', "state":\n', body, b"}\n"]


def read_state(path: Path, ours: Collection[PublicKey]) -> Published:
    """Raises `Invalid` unless one of our keys signed it."""
    # Just as `seal` wrote it, the body needs no second copy as plain JSON. That matters with many logs.
    with suppress(Invalid, OSError, msgspec.DecodeError), path.open("rb") as file:
        header, body = file.readline(1000), file.readline(_MAX_FILE)
        if body.endswith(b"}}\n") and not file.read(1):
            body = body[:-2]
            rev, digest = _verify(load_object(header + b"null}", FILE), body, ours)
            return Published(rev, digest, msgspec.json.decode(body, type=State))
    document = load_object(read_text(path, _MAX_FILE), FILE)
    rev, digest = _verify(document, _compact(document.get("state")), ours)
    return Published(rev, digest, msgspec.convert(document["state"], State))


def _verify(document: Json, body: bytes, ours: Collection[PublicKey]) -> tuple[int, bytes]:
    found = document.get("format")
    if isinstance(found, str) and found != FORMAT and found.startswith("witness-node.state."):
        raise LocalError(
            f"{FILE} has the format {quoted(found)}, from a newer release. Upgrade witness-node."
        )
    key, rev = PublicKey.parse(document.get("witness_public_key"), f"the key in {FILE}"), document.get("rev")
    if key not in ours:
        raise Invalid(f"{FILE} is signed by another witness, or by a key that we have given up: {key}")
    if type(rev) is not int or not key.verifies_text(document.get("sig"), _signed(rev, body)):
        raise Invalid(f"{FILE} has been changed since it was signed")
    return rev, digest_of(body, key)
