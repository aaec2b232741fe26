"""Signing the trail's head. The key signs only what extends every head that the folder keeps."""

import os
from contextlib import suppress
from dataclasses import dataclass

from witness.c2sp.checkpoint import Checkpoint
from witness.c2sp.note import SignedNote
from witness.core.errors import Invalid
from witness.core.tree import consistency_proof
from witness.trail.chain import Chain
from witness.trail.event import Event, read_line
from witness.trail.folder import Folder
from witness.trail.journal import Lines
from witness.trail.kept import LastHead, newest_anchor, read_head, write_head
from witness.trail.prover import Prover
from witness.trail.runs import Runs
from witness.trail.verify import sound


@dataclass(frozen=True, slots=True)
class Signed:
    """A head, with the proof from the size that the witnesses most likely hold."""

    note: SignedNote
    old_size: int
    proof: tuple[bytes, ...]


class _Growth:
    """The tree from some size on."""

    def __init__(self, last: bytes, size: int = 0, edge: tuple[bytes, ...] = ()) -> None:
        self.old_size = size
        self.last = last
        self.tree = Prover(Runs.of([size - 1] if size else []), size, edge)

    def add(self, event: Event) -> None:
        self.tree.append(event.hash)
        self.last = event.hash


def sign_head(folder: Folder) -> Signed:
    """Sign what is recorded now. The caller holds the upkeep lock. Raises `Broken`."""
    signer = folder.signer()
    growth = _since_last_head(folder) or _from_the_start(folder)
    tree = growth.tree
    size = tree.frontier.size
    note = SignedNote.parse(signer.sign(Checkpoint(folder.key.name, size, tree.frontier.root()).text))
    write_head(folder, LastHead(note, growth.last, tree.edge))  # durable before anybody sees it
    return Signed(note, growth.old_size, consistency_proof(tree, growth.old_size, size))


def _since_last_head(folder: Folder) -> _Growth | None:
    """Reads only the new events. At the least doubt it gives None, and a whole check names the cause."""
    with suppress(Invalid, ValueError, FileNotFoundError):
        head, anchor = read_head(folder), newest_anchor(folder)
        if not head:
            return None
        signed = head.note.checkpoint
        if anchor and anchor.checkpoint.size >= signed.size and anchor.checkpoint != signed:
            return None
        growth = _Growth(head.last, signed.size, head.edge)
        with folder.journal.reading() as lines:
            start = _end_of_event(lines, signed.size - 1, head.last)
            if start is None or growth.tree.frontier.root() != signed.root:
                return None
            chain = Chain(lines.forward(start), head.last.hex(), signed.size)
            for event in chain:
                growth.add(event)
            _settle(lines)
        return None if chain.faults else growth
    return None


def _end_of_event(lines: Lines, seq: int, digest: bytes) -> int | None:
    for end, line in lines.backward():
        if (event := read_line(line)).seq <= seq:
            return end if (event.seq, event.hash) == (seq, digest) else None
    return None


def _from_the_start(folder: Folder) -> _Growth:
    growth = _Growth(bytes.fromhex(folder.journal.genesis))
    with sound(folder, growth.add) as (_, lines):
        _settle(lines)
    return growth


def _settle(lines: Lines) -> None:
    """A writer may have died before its own fsync. What is signed must survive a power cut."""
    os.fsync(lines.file.fileno())
