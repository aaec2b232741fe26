"""Showing a few events to somebody who may not see the rest, and checking what one was shown."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from witness.c2sp.note import SignedNote
from witness.core import jsontext
from witness.core.encoding import printable, read_hash, read_proof
from witness.core.errors import BadSignature, Invalid
from witness.core.merkle import verify_inclusion
from witness.core.tree import inclusion_proof, root_at
from witness.system.files import read_text
from witness.trail.chain import Broken, Fault
from witness.trail.choice import FieldChoice
from witness.trail.cipher import Cipher, keyed_digest
from witness.trail.completeness import GAP, Completeness
from witness.trail.digests import digests_of, file_digest
from witness.trail.event import Event, read_line
from witness.trail.folder import Folder
from witness.trail.kept import anchor_lines, read_anchor
from witness.trail.prover import Prover
from witness.trail.redact import require_events
from witness.trail.runs import Runs
from witness.trail.settings import check_format
from witness.trail.signing import sign_head
from witness.trail.trust import Trust
from witness.trail.verify import cosigned_at, sound

FORMATS = "witness-node.trail-disclosure.v1", "witness-node.trail-disclosure.v2"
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
    digests: dict[str, str]  # the SHA-256 behind each keyed digest that was opened
    incomplete: bool  # by the holder's admission. Nothing here proves the opposite

    @property
    def proved(self) -> bool:
        return self.anchored and not self.incomplete


@dataclass(frozen=True, slots=True)
class _Entry:
    line: bytes
    proof: tuple[bytes, ...]
    opening: tuple[bytes, bytes] | None  # the ciphertext's digest, and the plaintext


def disclose(
    folder: Folder, chosen: Runs, choice: FieldChoice, contents: Sequence[Path] = ()
) -> tuple[jsontext.Json, bool]:
    """The document, and whether its head is cosigned. It also opens the keyed digests of `contents`."""
    if not 0 < len(chosen) <= MAX_EVENTS:
        raise Invalid(f"a disclosure holds 1 to {MAX_EVENTS:,} events")
    cipher = folder.cipher(required=bool(contents) or folder.settings().encrypted)
    if not (note := _best_anchor(folder, chosen.spans[-1][1])):
        with folder.upkeep():
            note = sign_head(folder).note
    head = note.checkpoint
    require_events(chosen, head.size)
    tree, shown = Prover(Runs([*chosen.spans, (head.size - 1, head.size - 1)])), []
    held, completeness = 0, Completeness()

    def visit(event: Event) -> None:
        nonlocal held
        tree.append(event.hash)
        completeness.learn(event)
        if event.seq in chosen:
            shown.append(event)
            _require_room(held := held + len(event.line))

    with sound(folder, visit):
        assert root_at(tree, head.size) == head.root
    events = [
        _shown(event, choice)
        | {"proof": [node.hex() for node in inclusion_proof(tree, event.seq, head.size)]}
        for event in shown
    ]
    choice.require_found()
    more: jsontext.Json = {"digests": _salts(contents, shown, cipher)} if contents else {}
    if completeness.findings():
        more["incomplete"] = True
    newer = bool(more) or any(event.encrypted for event in shown)
    document = {"format": FORMATS[newer], "note": str(note), "events": events} | more
    _require_room(len(jsontext.dumps(document)))
    return document, len(note.signatures) > 1


def _shown(event: Event, choice: FieldChoice) -> jsontext.Json:
    """As text, so that no tool which reformats the file changes the committed bytes. No key goes with it."""
    if not (opening := choice.apply(event)) or not event.encrypted:
        return {"line": event.line.decode()}
    line, was = event.without_payload(), event.encrypted.was
    return {"line": line.decode(), "was": was.decode(), "opening": bytes(opening).decode()}


def _salts(contents: Sequence[Path], shown: list[Event], cipher: Cipher | None) -> dict[str, str]:
    stated = [digest for event in shown for digest in digests_of(event.kind, event.payload)]
    salts = {}
    for file in contents:
        digest = file_digest(file)
        if not cipher or cipher.keyed(digest) not in stated:
            raise Invalid(f"none of these events holds a keyed digest of {printable(file)}")
        salts[digest] = cipher.salt_of(digest)
    return salts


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
    note, entries, digests, incomplete = _read(path)
    head = note.checkpoint
    try:
        trust.refuse_owner(head.origin, lambda key: note.verify([key]))
        note.open([key for key in trust.keys if key.name == head.origin])
        cosigners = trust.cosigners(note)
    except BadSignature as error:
        raise Broken(Fault(None, "bad-head", f"the head does not verify: {error}")) from None
    events = {}
    for place, entry in enumerate(entries, 1):
        try:
            event = read_line(entry.line).opened(*entry.opening) if entry.opening else read_line(entry.line)
        except Invalid as error:
            raise Broken(Fault(None, "edited", f"entry {place} of the disclosure: {error}")) from None
        if not verify_inclusion(event.hash, event.seq, head.size, entry.proof, head.root):
            raise Broken(Fault(event.seq, "not-included", "its proof does not lead to the signed head"))
        events[event.seq] = event
    cosigned = tuple((key.name, cosigned_at(time)) for key, time in cosigners.items())
    ordered = tuple(events[seq] for seq in sorted(events))
    stated = [each for event in ordered if not event.locked for each in digests_of(event.kind, event.payload)]
    digests = {keyed: digest for keyed, digest in digests.items() if keyed in stated}
    incomplete |= any(event.kind == GAP for event in ordered)
    return Disclosed(
        head.origin, head.size, ordered, cosigned, trust.is_quorum(cosigners), digests, incomplete
    )


def _read(path: Path) -> tuple[SignedNote, list[_Entry], dict[str, str], bool]:
    text = read_text(path, MAX_DISCLOSURE)
    try:
        document = jsontext.load_object(text, "it")
        check_format(document, FORMATS, path)
        match document:
            case {"note": str(note), "events": [_, *_] as entries}:
                return (
                    SignedNote.parse(note),
                    [_read_entry(entry) for entry in entries],
                    _read_digests(document),
                    bool(document.get("incomplete")),
                )
        raise Invalid("it must hold a note and at least one event")
    except Invalid as error:
        raise Invalid(f"{printable(path)} is not a disclosure: {error}") from None


def _read_entry(entry: object) -> _Entry:
    match entry:
        case {"line": str(line), "proof": proof, "was": was, "opening": str(text)}:
            opening = read_hash(was, "was").hex().encode(), text.encode(errors="surrogatepass")
            return _Entry(line.encode(errors="surrogatepass"), read_proof(proof), opening)
        case {"line": str(line), "proof": proof}:
            return _Entry(line.encode(errors="surrogatepass"), read_proof(proof), None)
    raise Invalid("each event must have a line and a proof")


def _read_digests(document: jsontext.Json) -> dict[str, str]:
    salts = jsontext.as_object(document.get("digests", {}), "digests")
    pairs = [
        (read_hash(digest, "a digest").hex(), read_hash(salt, "a salt").hex())
        for digest, salt in salts.items()
    ]
    return {keyed_digest(digest, salt): digest for digest, salt in pairs}
