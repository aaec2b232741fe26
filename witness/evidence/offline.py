"""Checking evidence with nothing but keys: no configuration says which log a key belongs to.

Evidence accuses a key, so one key must have signed all of its heads. Two notes are of one log only if
their origins are equal. A note stands for a registry's log only if its origin is `<key name>/<log>`.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from witness.c2sp.heads import open_head
from witness.c2sp.keys import KeyType, VerifierKey
from witness.c2sp.note import SignedNote
from witness.core.ed25519 import PublicKey
from witness.core.encoding import quoted
from witness.core.errors import BadSignature, Invalid
from witness.core.findings import Kind
from witness.core.head import Head, LogId, Note
from witness.core.jsontext import Json, as_object
from witness.evidence.file import Evidence, heads_of, open_evidence
from witness.evidence.pins import Pins, note_in
from witness.f916.heads import RegistryPin, read_log_name

Key = PublicKey | VerifierKey


def read_key(text: str) -> Key:
    """A registry's key or a vkey, as a person pastes it."""
    is_vkey = "+" in text and len("".join(text.split())) > 48
    return VerifierKey.pasted(text) if is_vkey else PublicKey.pasted(text, "a key that is not a vkey")


@dataclass(frozen=True, slots=True)
class Proved:
    evidence: Evidence
    log: str
    keys: list[Key]  # those that it accuses
    limits: list[str]  # what it does not prove


def check(value: object, keys: Sequence[Key], *, one_log: bool = False) -> Proved:
    """Raises `Invalid`, saying which condition fails. With `one_log`, the caller vouches for all keys."""
    document = as_object(value, "evidence")
    rows = [document.get("smaller"), document.get("larger")]
    only_notes = all(isinstance(row, dict) and "note" in row for row in rows)
    opener = _Opener(keys, as_registry=document.get("kind") != Kind.SPLIT_VIEW or not only_notes)
    evidence = open_evidence(document, opener)

    signed_all = [key for key in keys if all(key.raw in raws for raws in opener.signers)]
    if not signed_all and not one_log:
        raise Invalid(
            "each head was signed by another key, so they may be of two logs. "
            "If the keys are one log's, as after a rotation, add --one-log"
        )
    accused = signed_all or [key for key in keys if any(key.raw in raws for raws in opener.signers)]
    log = heads_of(evidence)[0].log
    return Proved(evidence, log.name or log.origin, accused, _limits(evidence, accused, bool(signed_all)))


class _Opener(Pins):
    """Opens a head under whichever keys signed it, and remembers those."""

    def __init__(self, keys: Sequence[Key], as_registry: bool) -> None:
        super().__init__()
        self._keys = keys
        self._as_registry = as_registry
        self.signers: list[set[bytes]] = []  # for each head

    def open(self, value: object) -> Head:
        row, opened = as_object(value, "a head"), {}
        for key in self._keys:
            with suppress(BadSignature):
                opened[key.raw] = self._open_note(note_in(row), key) if "note" in row else _open_row(row, key)
        if not opened:
            which = "second" if self.signers else "first"
            raise BadSignature(f"the {which} head's signature does not verify under any key given")
        self.signers.append(set(opened))
        return next(iter(opened.values()))

    def _open_note(self, note: SignedNote, key: Key) -> Head:
        origin = note.checkpoint.origin
        if isinstance(key, VerifierKey):
            name, named = key.name, [key]
        else:
            # The name on a signature line is unsigned, so it must not say where the log's name begins.
            name = origin.partition("/")[0]
            named = [VerifierKey.of(line.name, KeyType.ED25519, key.raw) for line in note.signatures]
        head = open_head(note, LogId(origin), dict.fromkeys(named))
        if not self._as_registry:
            return head
        if not origin.startswith(f"{name}/"):
            raise Invalid(f"the note's origin {quoted(origin)} is not {name}/<log>, so it is of another log")
        return Head(LogId("", read_log_name(origin[len(name) + 1 :])), head.size, head.root, head.signed)


def _open_row(row: Json, key: Key) -> Head:
    if isinstance(key, VerifierKey):
        if key.type is not KeyType.ED25519:
            raise BadSignature("only an Ed25519 key signs JSON heads")
        key = PublicKey(key.raw)
    return RegistryPin("", key).open(row)


def _limits(evidence: Evidence, accused: list[Key], one_key: bool) -> list[str]:
    heads = heads_of(evidence)
    limits = ["Who holds the key, or whether this came from intent, a fault or a stolen key."]
    if len(heads) > 1:
        limits.append("Which of the two histories is the true one, or who was shown which.")
    notes = [head for head in heads if isinstance(head.signed, Note)]
    if len(notes) < len(heads):
        limits.append("Which registry it was: `registry` in a head is unsigned, so only the key is accused.")
    if notes and notes[0].log.name and all(isinstance(key, PublicKey) for key in accused):
        limits.append("That the note's origin begins with this registry's name. Give the vkey to check that.")
    if any(isinstance(key, VerifierKey) and key.type is KeyType.RFC6962 for key in accused):
        limits.append("The origin: a CT log's signature does not cover it, so the key stands for the log.")
    if not one_key:
        limits.append("That the two keys are one log's: that is your word (--one-log).")
    return limits
