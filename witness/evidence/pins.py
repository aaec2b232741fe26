"""The keys that we brought, and the one way in for a HEAD that somebody shows us.

Invariant: a note's origin leads to at most one log, so no origin is ever cosigned from two states.
"""

from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256

from witness.c2sp.heads import LogPin, open_head, read_origin
from witness.c2sp.keys import KeyType, VerifierKey
from witness.c2sp.note import SignedNote
from witness.core.encoding import printable, quoted, read_integer
from witness.core.errors import BadSignature, Invalid, UnknownLog
from witness.core.head import Head, LogId, Note
from witness.core.jsontext import Json, as_object
from witness.f916.heads import RegistryPin, read_log_name


class LogKeys(Mapping[str, tuple[VerifierKey, ...]]):
    """The keys of each C2SP log by origin, in the order of pinning.

    There may be hundreds of thousands. So the usual one, a single key named for its origin, is kept as bytes.
    """

    def __init__(self) -> None:
        self._kept: dict[str, bytes | tuple[VerifierKey, ...]] = {}

    def add(self, origin: str, key: VerifierKey) -> bool:
        """False if it was there."""
        if origin not in self._kept and key.name == origin:
            self._kept[origin] = b"%c%b%b" % (key.type, key.id, key.raw)
        elif key not in (keys := self.get(origin, ())):
            self._kept[origin] = (*keys, key)
        else:
            return False
        return True

    def __getitem__(self, origin: str) -> tuple[VerifierKey, ...]:
        if isinstance(kept := self._kept[origin], bytes):
            return (VerifierKey(origin, KeyType(kept[0]), raw=kept[5:], id=kept[1:5]),)
        return kept

    def __contains__(self, origin: object) -> bool:
        return origin in self._kept

    def __iter__(self) -> Iterator[str]:
        return iter(self._kept)

    def __len__(self) -> int:
        return len(self._kept)

    def origins(self) -> list[str]:
        """Unlike iterating, this is safe on another thread."""
        return [*self._kept]


class Pins:
    """A C2SP log is `LogId(origin)`. A registry's note `<note_name>/<log>` is that registry's log.

    Raises `Invalid`, with the remedy, for pins that would give one log two states.
    """

    def __init__(self, registries: Iterable[RegistryPin] = (), logs: Iterable[LogPin] = ()) -> None:
        self.registries = {pin.origin: pin for pin in registries}
        self.logs = LogKeys()
        self._noted: dict[str, tuple[RegistryPin, tuple[VerifierKey, ...]]] = {}  # by "<note_name>/"
        self._tree_head_keys: dict[bytes, str] = {}
        self._digest = 0
        for registry in self.registries.values():
            self._add_registry(registry)
        for log in logs:
            self.add(log)

    def add(self, pin: LogPin, *, fingerprinted: bool = True) -> None:
        """Pin one more key of a C2SP log. A new fingerprint has every peer's pages read again."""
        self.check(pin)
        origin, key = pin.origin, pin.key
        if key.type is KeyType.RFC6962:
            self._tree_head_keys[key.raw] = origin
        if self.logs.add(origin, key) and fingerprinted:
            self._absorb(origin, key.id + key.raw)

    def expect(self, name: str, key: bytes) -> None:
        """Count in the fingerprint a key under which logs are pinned as they turn up."""
        self._absorb(name, key)

    def check(self, pin: LogPin) -> None:
        """Raises `Invalid` if this pin cannot stand beside the others."""
        origin = pin.origin
        for registry in self.registries.values():
            if f"{origin}/".startswith(f"{registry.origin}/") or self._is_note_of(registry, pin):
                raise Invalid(
                    f"the log {printable(origin)} belongs to the registry {registry.origin}, and one log has "
                    "one state; leave the log out, and give the [[registry]] a note_name"
                )
        # A CT tree head does not sign its origin, so either log's heads would pass as the other's.
        if (other := self._tree_head_keys.get(pin.key.raw, origin)) != origin:
            raise Invalid(f"the CT logs {printable(origin)} and {printable(other)} have one key; keep one")

    def repin(self, pin: RegistryPin) -> None:
        """Replace a registry's pin, after a rotation of its key."""
        old, self.registries[pin.origin] = self.registries[pin.origin], pin
        self._absorb(f"{old.origin}\n{old.note_name}", old.key.raw)  # a second time takes it out
        self._noted = {prefix: noted for prefix, noted in self._noted.items() if noted[0] is not old}
        self._add_registry(pin)

    def with_former_keys(self) -> "Pins":
        """For opening evidence, which is kept even if it rests on a key that was given up."""
        if not any(pin.retired for pin in self.registries.values()):
            return self
        wider = Pins(pin.for_own_records() for pin in self.registries.values())
        wider.logs = self.logs
        return wider

    def knows(self, log: LogId) -> bool:
        return log.origin in (self.registries if log.name else self.logs)

    def fingerprint(self) -> str:
        """Differs whenever the set of pinned keys does, whatever their order."""
        return f"{self._digest:032x}"

    def open(self, value: object) -> Head:
        """Verify a HEAD. Raises `UnknownLog`, `BadSignature` or `Invalid`."""
        row = as_object(value, "a head")
        if "note" in row:
            return self.open_note(note_in(row))
        # `registry` is unsigned: it only says which key to try first.
        pins = sorted(self.registries.values(), key=lambda pin: pin.origin != row.get("registry"))
        if not pins:
            raise UnknownLog("no registry key is pinned")
        for pin in pins[:-1]:
            try:
                return pin.open(row)
            except BadSignature:
                continue
        return pins[-1].open(row)

    def still_opens(self, head: Head) -> bool:
        """For a stored head, which was verified under the pins of its time."""
        try:
            return self.open(head_json(head)) == head
        except Invalid:
            return False

    def open_note(self, note: SignedNote) -> Head:
        log, keys = self.locate(note.checkpoint.origin)
        head = open_head(note, log, keys)
        if log.name:
            read_integer(head.size, "the size of a registry's log")
        return head

    def locate(self, origin: str) -> tuple[LogId, tuple[VerifierKey, ...]]:
        """The log of a note's origin, and the keys that may sign for it. Raises `UnknownLog`."""
        if keys := self.logs.get(origin):
            return LogId(origin), keys
        for prefix, (registry, keys) in self._noted.items():
            if origin.startswith(prefix):
                try:
                    return LogId(registry.origin, read_log_name(read_origin(origin)[len(prefix) :])), keys
                except Invalid:
                    break
        raise UnknownLog(f"no key is pinned for the origin {quoted(origin)}")

    def note_origin(self, log: LogId) -> str | None:
        """The origin that the log's notes have, if it signs any."""
        if not log.name:
            return log.origin
        registry = self.registries.get(log.origin)
        return f"{registry.note_name}/{log.name}" if registry and registry.note_name else None

    def _add_registry(self, pin: RegistryPin) -> None:
        self._absorb(f"{pin.origin}\n{pin.note_name}", pin.key.raw)
        if pin.note_name is None:
            return
        prefix = f"{pin.note_name}/"
        for taken, (other, _) in self._noted.items():
            if prefix.startswith(taken) or taken.startswith(prefix):
                raise Invalid(f"the note_name of {pin.origin} overlaps that of {other.origin}; keep one")
        keys = [pin.key, *(former.key for former in pin.retired if pin.own_records)]
        self._noted[prefix] = pin, tuple(VerifierKey.of(pin.note_name, KeyType.ED25519, k.raw) for k in keys)

    @staticmethod
    def _is_note_of(registry: RegistryPin, pin: LogPin) -> bool:
        if registry.note_name is None:
            return pin.key.raw == registry.key.raw and pin.origin.startswith(f"{pin.key.name}/")
        return pin.origin.startswith(f"{registry.note_name}/")

    def _absorb(self, name: str, key: bytes) -> None:
        self._digest ^= int.from_bytes(sha256(f"{name}\n".encode() + key).digest()[:16])


def note_in(row: Json) -> SignedNote:
    if not isinstance(row["note"], str):
        raise Invalid(f"note must be text, not {quoted(row['note'])}")
    return SignedNote.parse(row["note"])


def head_json(head: Head) -> Json:
    """The HEAD that `Pins.open` reads."""
    from witness.evidence.shapes import NoteHead, RegistryHead

    if isinstance(signed := head.signed, Note):
        return NoteHead(signed.text).json()
    return RegistryHead(*head.log, head.size, head.root.hex(), signed.created_at, signed.sig).json()
