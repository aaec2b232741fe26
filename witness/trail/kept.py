"""The heads that a folder keeps: the last that it signed, and those that witnesses cosigned.

`anchors.jsonl` has a signed note on each line, in order of size.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from witness.c2sp.keys import VerifierKey
from witness.c2sp.note import SignedNote
from witness.core import jsontext
from witness.core.encoding import read_hash, read_proof
from witness.core.errors import BadSignature, Invalid
from witness.system.files import read_text, write_atomic
from witness.trail.folder import ANCHORS, HEAD, Folder
from witness.trail.journal import Lines, append_durably


@dataclass(frozen=True, slots=True)
class LastHead:
    """With what it takes to grow the tree from there without reading the earlier events again."""

    note: SignedNote
    last: bytes  # the hash that the next event links to
    edge: tuple[bytes, ...]


def open_note(text: object, key: VerifierKey) -> SignedNote:
    if not isinstance(text, str):
        raise Invalid("it holds no signed note")
    note = SignedNote.parse(text)
    if note.checkpoint.origin != key.name or not note.verify([key]):
        raise BadSignature("it was not signed by this trail's key")
    return note


def read_head(folder: Folder) -> LastHead | None:
    if not (path := folder.path / HEAD).exists():
        return None
    kept = jsontext.load_object(read_text(path), "it")
    note = open_note(kept.get("note"), folder.key)
    return LastHead(note, read_hash(kept.get("last"), "last"), read_proof(kept.get("edge"), "edge"))


def write_head(folder: Folder, head: LastHead) -> None:
    kept = {"note": str(head.note), "last": head.last.hex(), "edge": [node.hex() for node in head.edge]}
    write_atomic(folder.path / HEAD, jsontext.dumps(kept) + b"\n")


@contextmanager
def anchor_lines(folder: Folder) -> Iterator[Iterator[bytes]]:
    """The lines that are there now, whatever is added while they are read."""
    if not (path := folder.path / ANCHORS).is_file():
        yield iter(())
        return
    with path.open("rb") as file:
        yield Lines(file).forward()


def read_anchor(line: bytes, key: VerifierKey) -> SignedNote:
    return open_note(jsontext.load_object(line, "it").get("note"), key)


def newest_anchor(folder: Folder) -> SignedNote | None:
    if (path := folder.path / ANCHORS).is_file():
        with path.open("rb") as file:
            for _, line in Lines(file).backward():
                return read_anchor(line, folder.key)
    return None


def keep_anchor(folder: Folder, note: SignedNote) -> None:
    """Only a witness's first cosignature of a head is kept: it is the one that bounds the events' age."""
    newest = newest_anchor(folder)
    if newest and newest.checkpoint == note.checkpoint:
        signers = {(line.name, line.id) for line in newest.signatures}
        if not (added := [line for line in note.signatures if (line.name, line.id) not in signers]):
            return
        note = SignedNote(note.checkpoint, (*newest.signatures, *added))
    line = jsontext.dumps({"note": str(note)}) + b"\n"
    if not (path := folder.path / ANCHORS).exists():
        write_atomic(path, line)
        return
    with path.open("rb") as file:
        append_durably(path, Lines(file), line)
