"""Day-file lines that come back to us, from the store or from anywhere, under keys that we trust."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from witness.core.ed25519 import PublicKey
from witness.core.encoding import read_hash
from witness.core.errors import Invalid
from witness.core.head import LogId
from witness.core.jsontext import Json, canonical, load_object
from witness.f916 import lines
from witness.store.lines import Line
from witness.system.clock import read_iso


@dataclass(frozen=True, slots=True)
class SignedLine:
    line: Line
    fields: Json
    key: PublicKey


def read_line(fields: Json, text: bytes) -> Line:
    """A line whose `line_sig` has been verified. Raises `Invalid`: its signer may be a lying peer."""
    origin, name, seq, status = (fields.get(name) for name in ("registry", "log", "seq", "status"))
    size, root = fields.get("tree_size"), fields.get("root")
    named = type(size) is int and 0 <= size < 2**53
    if not (
        isinstance(origin, str)
        and isinstance(name, str | None)
        and isinstance(status, str)
        and type(seq) is int
        and 0 < seq < 2**53
        and (bool(name) if named else status != lines.COUNTERSIGNED)
        and f"{origin}{name}{status}".isprintable()
    ):
        raise Invalid("the line lacks a field that every day-file line has")
    size, root = (size, read_hash(root, "root")) if named else (None, None)
    return Line(LogId(origin, name or ""), seq, read_iso(fields.get("at"), "at"), status, size, root, text)


def signed_lines(texts: Sequence[str], keys: Collection[PublicKey]) -> list[SignedLine]:
    """Those that one of `keys` signed, in the order given. A signed line vouches for the chain before it."""
    by_name, vouched, found = {str(key): key for key in keys}, None, []
    for text in reversed(texts):
        try:
            fields, raw = load_object(text, "a line"), text.encode()
            if not (key := by_name.get(str(fields.get("witness_public_key")))):
                continue
            if lines.line_hash(raw) != vouched:
                if not lines.line_signed_by(fields, key):
                    continue
                raw = canonical(fields)
            found.append(SignedLine(read_line(fields, raw), fields, key))
            vouched = fields.get("prev")
        except Invalid:
            continue
    return found[::-1]


def damaged(stored: Sequence[Line], keys: Collection[PublicKey]) -> list[Line]:
    """Of lines in order, those that are not as one of `keys` signed them."""
    bad, later = [], b""
    for line in reversed(stored):
        vouched = _vouches(later, line.text)
        sound = (vouched and b'"seq":%d,' % line.seq in line.text) or [line] == [
            found.line for found in signed_lines([line.text.decode(errors="replace")], keys)
        ]
        later = line.text if sound else b""
        bad += [] if sound else [line]
    return bad[::-1]


def is_sound(content: bytes, keys: Collection[PublicKey]) -> bool:
    """Whether `keys` signed every line of a file."""
    texts = content.splitlines()
    return all(
        _vouches(later, text) or signed_lines([text.decode(errors="replace")], keys)
        for text, later in zip_longest(texts, texts[1:], fillvalue=b"")
    )


def _vouches(later: bytes, text: bytes) -> bool:
    return b'"prev":"%s"' % lines.line_hash(text).encode() in later
