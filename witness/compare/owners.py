"""Owners of trails: one pinned key for every log whose origin lies under its name.

Nothing is stored for this. A trail is pinned when its first head arrives, and found again by its state.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress

from witness.c2sp.heads import LogPin
from witness.c2sp.keys import VerifierKey
from witness.c2sp.note import SignedNote
from witness.config.logs import TrailOwnerSection
from witness.core.encoding import printable
from witness.core.errors import Invalid, UnknownLog
from witness.core.head import Head, Note
from witness.core.jsontext import as_object
from witness.core.wording import counted
from witness.evidence.pins import note_in
from witness.runtime.context import Context

_AT_ONCE = 500


class Owners:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._entries: defaultdict[str, list[TrailOwnerSection]] = defaultdict(list)  # one for each key
        for entry in ctx.config.trail_owner:
            self._entries[entry.name].append(entry)
            ctx.pins.expect(f"{entry.name}/\n{entry.max_trails}", entry.vkey.key.raw)
        self.trails: dict[
            str, TrailOwnerSection
        ] = {}  # by origin, with the limits of the owner's first entry
        self.max_silence: dict[str, float] = {}  # of those that have a head
        self._counts: Counter[str] = Counter()
        self._read = -1  # the revision up to which the store's logs are known

    async def admit(self, note: SignedNote) -> None:
        """Pin the origin of a pushed note, if it is new and its owner signed it.

        Raises `BadSignature` if the owner did not, and `UnknownLog` if the owner has no room.
        """
        origin, pinned = note.checkpoint.origin, self._ctx.pins.logs
        if origin in pinned or not (owner := self._owner_of(origin)):
            return
        pins = self._pins(origin, owner)
        note.open([pin.key for pin in pins])
        await self.catch_up()
        if origin in pinned:
            return
        if self._counts[owner.name] >= owner.max_trails:
            raise UnknownLog(
                f"{printable(owner.name)} has used its quota of {counted(owner.max_trails, 'trail')}. "
                "This witness's operator can raise max_trails"
            )
        self._add(pins, owner)

    async def admit_accused(self, documents: Iterable[object]) -> None:
        """Evidence may come before a trail's first push, and is not sent again."""
        for document in documents if self._entries else ():
            with suppress(Invalid):
                head = as_object(as_object(document, "evidence").get("smaller"), "a head")
                if "note" in head:
                    await self.admit(note_in(head))

    async def catch_up(self) -> None:
        """Pin the trails that an earlier run, a recovery or another node on this store took in."""
        while self._entries and (
            changed := await self._ctx.store.read(lambda tx: tx.logs.changed(self._read, _AT_ONCE))
        ):
            for _, head in changed:
                self._find_again(head)
            self._read = max(self._read, changed[-1][0])

    def _find_again(self, head: Head) -> None:
        origin = head.log.origin
        if head.log.name or not isinstance(head.signed, Note) or not (owner := self._owner_of(origin)):
            return
        if origin not in self._ctx.pins.logs:
            try:
                pins = self._pins(origin, owner)
                signers = {line.id for line in SignedNote.parse(head.signed.text).signatures}
                if any(pin.key.id in signers for pin in pins):  # or it is a listed log's, under its own key
                    self._add(pins, owner)
            except Invalid:
                return  # no trail has such a name, or a registry has taken it
        if origin in self.trails and owner.max_silence:
            self.max_silence[origin] = owner.max_silence

    def is_owned(self, origin: str) -> bool:
        return self._owner_of(origin) is not None

    def _owner_of(self, origin: str) -> TrailOwnerSection | None:
        """The one with the longest name."""
        names = [name for name in self._entries if origin.startswith(f"{name}/")]
        return self._entries[max(names, key=len)][0] if names else None

    def _pins(self, origin: str, owner: TrailOwnerSection) -> list[LogPin]:
        if origin == self._ctx.config.node.name:
            raise UnknownLog("that origin is this witness's own name")
        keys = [entry.vkey.key for entry in self._entries[owner.name]]
        return [LogPin(origin, VerifierKey.of(origin, key.type, key.raw)) for key in keys]

    def _add(self, pins: list[LogPin], owner: TrailOwnerSection) -> None:
        for pin in pins:
            self._ctx.pins.add(pin, fingerprinted=False)
        self.trails[pins[0].origin] = owner
        self._counts[owner.name] += 1
