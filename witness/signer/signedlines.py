"""Day-file lines that come back to us, from the store or from anywhere, under keys that we trust."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from witness.core.ed25519 import PublicKey
from witness.core.encoding import read_hash
from witness.core.errors import Invalid
from witness.core.head import LogId
from witness.core.jsontext import Json, load_object
from witness.f916 import lines
from witness.f916.chain import Signed, each_signed_by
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
    """Those that one of `keys` signed, in the order given."""
    found = []
    for signed in filter(None, each_signed_by([text.encode(errors="surrogatepass") for text in texts], keys)):
        with suppress(Invalid):
            fields = load_object(signed.text, "a line")
            found.append(SignedLine(read_line(fields, signed.text), fields, signed.key))
    return found


def damaged(stored: Sequence[Line], keys: Collection[PublicKey]) -> list[Line]:
    """Of lines in order, those that are not as one of `keys` signed them."""
    pairs = zip(stored, each_signed_by([line.text for line in stored], keys), strict=True)
    return [line for line, signed in pairs if not (signed and _is_stored_as(line, signed))]


def _is_stored_as(line: Line, signed: Signed) -> bool:
    if signed.vouched:  # a whole day's lines are asked about at each release, so these are not parsed
        return line.seq == signed.seq
    try:
        return line == read_line(line.fields, signed.text)
    except Invalid:
        return False


def is_sound(content: bytes, keys: Collection[PublicKey]) -> bool:
    """Whether `keys` signed every line of a file."""
    return all(each_signed_by(content.splitlines(), keys))
