"""Showing a few events to somebody who may not see the rest, and checking what one was shown."""

from dataclasses import dataclass
from pathlib import Path

from witness.c2sp.note import SignedNote
from witness.core import jsontext
from witness.core.encoding import printable, read_proof
from witness.core.errors import BadSignature, Invalid
from witness.core.merkle import verify_inclusion
from witness.core.tree import inclusion_proof, root_at
from witness.system.files import read_text
from witness.trail.chain import Broken, Fault
from witness.trail.event import Event, read_line
from witness.trail.folder import Folder, check_format
from witness.trail.kept import anchor_lines, read_anchor
from witness.trail.prover import Prover
from witness.trail.redact import require_events
from witness.trail.runs import Runs
from witness.trail.signing import sign_head
from witness.trail.trust import Trust
from witness.trail.verify import cosigned_at, sound

FORMAT = "witness-node.trail-disclosure.v1"
MAX_DISCLOSURE = 64 << 20
MAX_EVENTS = 10_000


@dataclass(frozen=True, slots=True)
class Disclosed:
    """Events in a head that the trail's key signed. Unless it is `anchored`, that is the holder's word."""

    origin: str
    size: int
    events: tuple[Event, ...]
    cosigned: tuple[tuple[str, str], ...]  # a witness's name, and its time
    anchored: bool


def disclose(folder: Folder, chosen: Runs) -> tuple[jsontext.Json, bool]:
    """The document, and whether its head is cosigned."""
    if not 0 < len(chosen) <= MAX_EVENTS:
        raise Invalid(f"a disclosure holds 1 to {MAX_EVENTS:,} events")
    if not (note := _best_anchor(folder, chosen.spans[-1][1])):
        with folder.upkeep():
            note = sign_head(folder).note
    head = note.checkpoint
    require_events(chosen, head.size)
    tree, shown = Prover(Runs([*chosen.spans, (head.size - 1, head.size - 1)])), []
    held = 0

    def visit(event: Event) -> None:
        nonlocal held
        tree.append(event.hash)
        if event.seq in chosen:
            shown.append(event)
            _require_room(held := held + len(event.line))

    with sound(folder, visit):
        assert root_at(tree, head.size) == head.root
    # A line travels as text, so that no tool which reformats the file changes the committed bytes.
    events = [
        {
            "line": event.line.decode(),
            "proof": [node.hex() for node in inclusion_proof(tree, event.seq, head.size)],
        }
        for event in shown
    ]
    document = {"format": FORMAT, "note": str(note), "events": events}
    _require_room(len(jsontext.dumps(document)))
    return document, len(note.signatures) > 1


def _require_room(size: int) -> None:
    if size > MAX_DISCLOSURE * 0.9:
        raise Invalid(f"these events do not fit in a disclosure of {MAX_DISCLOSURE >> 20} MiB. Make several")


def _best_anchor(folder: Folder, seq: int) -> SignedNote | None:
    """Of the heads that hold `seq`, the earliest with the most cosignatures."""
    best = None
    with anchor_lines(folder) as lines:
        for line in lines:
            try:
                note = read_anchor(line, folder.key)
            except Invalid:
                continue  # the whole check names it
            if note.checkpoint.size > seq and (not best or len(note.signatures) > len(best.signatures)):
                best = note
    return best


def check(path: Path, trust: Trust) -> Disclosed:
    """Offline. Raises `Broken` if it does not prove its events, and `Invalid` if it is no disclosure."""
    if not trust.keys:
        raise Invalid("a disclosure is checked under the trail's vkey: bring it with --key or --policy")
    note, entries = _read(path)
    head = note.checkpoint
    try:
        note.open([key for key in trust.keys if key.name == head.origin])
        cosigners = trust.cosigners(note)
    except BadSignature as error:
        raise Broken(Fault(None, "bad-head", f"the head does not verify: {error}")) from None
    events = {}
    for place, (line, proof) in enumerate(entries, 1):
        try:
            event = read_line(line)
        except Invalid as error:
            raise Broken(Fault(None, "edited", f"entry {place} of the disclosure: {error}")) from None
        if not verify_inclusion(event.hash, event.seq, head.size, proof, head.root):
            raise Broken(Fault(event.seq, "not-included", "its proof does not lead to the signed head"))
        events[event.seq] = event
    cosigned = tuple((key.name, cosigned_at(time)) for key, time in cosigners.items())
    ordered = tuple(events[seq] for seq in sorted(events))
    return Disclosed(head.origin, head.size, ordered, cosigned, trust.is_quorum(cosigners))


def _read(path: Path) -> tuple[SignedNote, list[tuple[bytes, tuple[bytes, ...]]]]:
    text = read_text(path, MAX_DISCLOSURE)
    try:
        document = jsontext.load_object(text, "it")
        check_format(document, FORMAT, path)
        match document:
            case {"note": str(note), "events": [_, *_] as entries}:
                return SignedNote.parse(note), [_read_entry(entry) for entry in entries]
        raise Invalid("it must hold a note and at least one event")
    except Invalid as error:
        raise Invalid(f"{printable(path)} is not a disclosure: {error}") from None


def _read_entry(entry: object) -> tuple[bytes, tuple[bytes, ...]]:
    match entry:
        case {"line": str(line), "proof": proof}:
            return line.encode(errors="surrogatepass"), read_proof(proof)
    raise Invalid("each event must have a line and a proof")
