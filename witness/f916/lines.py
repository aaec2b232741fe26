"""The lines of day files and feeds.

Ours hold every field that `witness.mjs` writes, and are signed whole and chained:
- a line is written as canonical JSON, and `prev` is the SHA-256 of the line before, without its newline;
- `line_sig` signs `witness-node.line.v1:` and the canonical JSON of all the other fields.
"""

import re
from collections.abc import Iterable, Iterator
from hashlib import sha256

from witness.core.ed25519 import PublicKey, Signer
from witness.core.encoding import MAX_SAFE_INTEGER, b64url, printable, read_hash, read_integer
from witness.core.errors import Invalid
from witness.core.findings import Kind
from witness.core.head import Head, LogId, Stamp
from witness.core.jsontext import Json, canonical
from witness.f916.heads import head_row, read_log_name, witness_payload

COUNTERSIGNED = "countersigned"
FIRST_OBSERVATION = "first observation"
REFUSED_FORK = "refused-consistency-failure"
GAP = "gap"
LOST, CLOCK = "lost", "clock"  # a gap's reasons: its lines are gone for good, or are in other day files
NO_LINE = "0" * 64  # the first line's `prev`

_LINE_PREFIX = b"witness-node.line.v1:"
_CLAIM = re.compile(r"verified from ([0-9]{1,16})")
HEAD_FIELDS = ("log", "tree_size", "root", "created_at", "sig")
_STATUS = {
    Kind.BAD_SIGNATURE: "registry_signature_invalid",
    Kind.KEY_CHANGED: "refused-registry-key-changed",
    Kind.PROOF_INVALID: REFUSED_FORK,
    Kind.PROOF_WITHHELD: "refused-consistency-withheld",
    Kind.ROLLBACK: "refused-regression",
}


def _naming(head: Head) -> Json:
    fields = head_row(head)
    if "sig" in fields:
        fields["registry_sig"] = fields.pop("sig")
    return {"type": "witness-countersignature", "registry": head.log.origin, **fields}


def countersignature(head: Head, proved_from: tuple[int, bytes] | None, signer: Signer) -> Json:
    """`proved_from` is the size and root of our earlier head, which this one was proved to extend."""
    return _naming(head) | {
        "status": COUNTERSIGNED,
        "consistency": f"verified from {proved_from[0]}" if proved_from else FIRST_OBSERVATION,
        "from_root": proved_from[1].hex() if proved_from else None,
        "witness_sig": b64url(signer.sign(witness_payload(head.log, head.size, head.root))),
    }


def head_of(line: Json) -> Head:
    """The head in a line that our own key signed. It was verified before the line was written."""
    stamp = Stamp(line["created_at"], line["registry_sig"])
    return Head(LogId(line["registry"], line["log"]), line["tree_size"], bytes.fromhex(line["root"]), stamp)


def proved_from(line: Json) -> tuple[int, bytes] | None:
    """What `countersignature` was given for a line of ours."""
    root = line["from_root"]
    return (int(line["consistency"].split()[-1]), bytes.fromhex(root)) if root else None


def claimed_from(line: Json) -> int | None:
    """The size from which any witness's line says that it proved its head."""
    claim = _CLAIM.fullmatch(str(line.get("consistency")))
    return int(claim[1]) if claim else None


def refusal(head: Head, kind: Kind, incident: str) -> Json:
    """Accuses a head for good: `verify.mjs` says `diverged` for its size. Only evidence justifies it."""
    return _naming(head) | {
        "status": REFUSED_FORK,
        "consistency": f"FAILED: there is signed evidence against this log ({kind})",
        "from_root": None,
        "level": kind.level,
        "kind": kind,
        "incident": incident,
    }


def suspicion(log: LogId, kind: Kind, detail: str, offered: Json | None, incident: str) -> Json:
    """Records a wrong answer. It has no `tree_size` of its own, so it accuses no head."""
    line: Json = {
        "type": "witness-finding",
        "registry": log.origin,
        "status": _STATUS.get(kind, f"refused-{kind}"),
        "from_root": None,
        "level": kind.level,
        "kind": kind,
        "detail": detail,
        "incident": incident,
        "offered": {
            name: _tame(offered[name])
            for name in (*HEAD_FIELDS, "registry_public_key")
            if offered and name in offered
        },
    }
    return line | ({"log": log.name} if log.name else {})


def gap(origin: str, first: int, last: int, reason: str) -> Json:
    """Says why the lines from seq `first` to `last` are not where a reader looks for them."""
    return {
        "type": "witness-gap",
        "status": GAP,
        "registry": origin,
        "from_root": None,
        "missing": [first, last],
        "reason": reason,
    }


def missing_in(line: Json) -> tuple[int, int] | None:
    """The first and last seq that a gap note names. They come before its own. No signature is checked."""
    match line.get("missing"):
        case [first, last] if line.get("status") == GAP and type(first) is type(last) is int:
            seq = line.get("seq", last + 1)
            return (first, last) if type(seq) is int and 1 <= first <= last < seq else None
    return None


def unexplained(hole: tuple[int, int], noted: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """The parts of a range of seqs that lie in none of the noted ranges."""
    (start, end), parts = hole, []
    for first, last in sorted(noted):
        if first <= end and last >= start:
            parts += [(start, first - 1)] if first > start else []
            start = last + 1
        if start > end:
            return parts
    return [*parts, (start, end)]


def _tame(value: object) -> object:
    """A rejected value in a form that is short, and that every JSON reader sees alike."""
    if value is None or (isinstance(value, int) and abs(value) <= MAX_SAFE_INTEGER):
        return value
    return printable(value, 200)


def seal_line(fields: Json, at: str, seq: int, prev: str, signer: Signer) -> bytes:
    """The finished line, without its newline."""
    line = fields | {"at": at, "seq": seq, "prev": prev, "witness_public_key": str(signer.public_key)}
    return canonical(line | {"line_sig": b64url(signer.sign(_LINE_PREFIX + canonical(line)))})


def line_hash(text: bytes) -> str:
    """The next line's `prev`. For a line that an editor may have touched, pass `canonical(line)`."""
    return sha256(text).hexdigest()


def line_signed_by(line: Json, key: PublicKey) -> bool:
    rest = {name: value for name, value in line.items() if name != "line_sig"}
    return key.verifies_text(line.get("line_sig"), _LINE_PREFIX + canonical(rest))


def countersigned_by(line: Json, key: PublicKey) -> bool:
    """Whether a line, ours or of `witness.mjs`, is this key's countersignature of the head that it names."""
    origin = line.get("registry")
    if line.get("status") != COUNTERSIGNED or not isinstance(origin, str) or not origin.isprintable():
        return False
    try:
        size, root = read_integer(line.get("tree_size"), "tree_size"), read_hash(line.get("root"), "root")
        payload = witness_payload(LogId(origin, read_log_name(line.get("log"))), size, root)
    except Invalid:
        return False
    return key.verifies_text(line.get("witness_sig"), payload)


def heads_in(line: Json) -> Iterator[Json]:
    """Everything in a line, of any known shape, that may be a registry-signed head. Nothing is verified."""
    if "registry_sig" in line:
        yield {name: line.get(name) for name in HEAD_FIELDS} | {"sig": line["registry_sig"]}
    listed = line.get("checkpoints")
    for row in (*(listed if isinstance(listed, list) else ()), line.get("offered")):
        if isinstance(row, dict) and "sig" in row:
            yield row
