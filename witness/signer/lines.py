"""Which lines the day files get, and signing them into the chain."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from witness.core.custody import ChainMark
from witness.core.ed25519 import PublicKey, Signer
from witness.core.errors import Invalid, LocalError
from witness.core.head import Head, LogId
from witness.core.jsontext import Json
from witness.f916 import lines
from witness.f916.chain import note_in
from witness.keys import Identity
from witness.signer import chain
from witness.signer.furthest import awaits_link, furthest_countersigned, last_linked
from witness.signer.signedlines import damaged
from witness.store.incidents import Incident
from witness.store.lines import HELD, Line
from witness.store.store import Tx
from witness.system.clock import DAY, HOUR, day_of, iso


class _CannotSign(LocalError):
    """The key is out of reach. That stops countersigning, but must not undo an incident or its alert."""


class LineWriter:
    def __init__(
        self, identity: Identity, may_sign: Callable[[Tx, str], bool], written: Callable[[Tx, str], None]
    ) -> None:
        """Both take an origin. Every line is held until `written` vouches for it."""
        self._identity = identity
        self._may_sign = may_sign
        self._written = written

    def countersign(self, tx: Tx, head: Head, proved_from: tuple[int, bytes] | None) -> None:
        """A line for a new head. An unchanged one gets it again on each new UTC day, and then hourly."""
        now = _line_time(tx, head.log.origin)
        before = tx.lines.last_naming(head, day_of(now), lines.COUNTERSIGNED)
        if before is None or not 0 <= now - before < HOUR:
            claim = self._claim(tx, head, proved_from)
            self._append(tx, head.log, head, lambda signer: lines.countersignature(head, claim, signer))

    def _claim(self, tx: Tx, head: Head, proved_from: tuple[int, bytes] | None) -> tuple[int, bytes] | None:
        """From the line before, so that a reader can follow the claims past heads that got no line."""
        if before := last_linked(tx, head):
            return before.size, before.root
        line = self._furthest(tx, head.log)
        return lines.proved_from(line) if line and lines.head_of(line) == head else proved_from

    def countersign_prefix(self, tx: Tx, head: Head) -> None:
        """A line for an earlier head of our history, unless the day files have gone beyond it."""
        before = lines.head_of(line) if (line := self._furthest(tx, head.log)) else None
        follows = before and before.size <= head.size and not awaits_link(tx, head.log)
        if follows or not furthest_countersigned(tx, head.log):
            self.countersign(tx, head, None)

    def unlinked(self, tx: Tx, log: LogId) -> Head | None:
        """The furthest head in the day files, unless we know how it stands to our history."""
        furthest = furthest_countersigned(tx, log)
        if not furthest or any(tx.heads.known_at(log, [size := furthest[0]]).get(size, {}).values()):
            return None
        return lines.head_of(line) if (line := self._furthest(tx, log)) else None

    def _furthest(self, tx: Tx, log: LogId) -> Json | None:
        """The log's furthest countersignature, unless it is damaged."""
        if not (furthest := furthest_countersigned(tx, log)):
            return None
        size, at = furthest
        found = tx.lines.naming_size(log, size, day_of(at), lines.COUNTERSIGNED)
        return next((line.fields for line in found if self._sound([line])), None)

    def suspect(self, tx: Tx, incident: Incident, offered: Json | None) -> None:
        fields = lines.suspicion(incident.log, incident.kind, incident.detail, offered, incident.id)
        with suppress(_CannotSign):
            self._append(tx, incident.log, None, lambda _: fields)

    def refuse(self, tx: Tx, head: Head, halts: Sequence[Incident]) -> None:
        """Refuse a head in today's file, once, if one of these open incidents is about its log."""
        incident = next((incident for incident in halts if incident.log.name == head.log.name), None)
        today = day_of(_line_time(tx, head.log.origin))
        if incident and tx.lines.last_naming(head, today, lines.REFUSED_FORK) is None:
            with suppress(_CannotSign):  # upkeep writes it later
                self._append(tx, head.log, head, lambda _: lines.refusal(head, incident.kind, incident.id))

    def signed_today(self, tx: Tx, log: LogId) -> list[Head]:
        today = tx.lines.naming(log, day_of(_line_time(tx, log.origin)), lines.COUNTERSIGNED)
        return [lines.head_of(line.fields) for line in self._sound(today)]

    def note_losses(self, tx: Tx, origin: str) -> None:
        """Say which lines are lost for good, so that those around them still count."""
        if not self._may_sign(tx, origin):
            return
        with suppress(_CannotSign):
            self._bridge(tx, origin, _line_time(tx, origin))
            for first, last in unnoted_holes(tx, origin):
                self._append(tx, LogId(origin), None, _fixed(lines.gap(origin, first, last, lines.LOST)))

    def set_clock_back(self, tx: Tx, origin: str) -> None:
        """Our clock was ahead, and another agrees that it is right now. Go on in today's file."""
        if is_dated_ahead(tx, origin) and self._may_sign(tx, origin):
            with suppress(_CannotSign):
                self._bridge(tx, origin, tx.now, always=True)

    def _sound(self, stored: list[Line]) -> list[Line]:
        bad = damaged(stored, self._identity.public_keys)
        return [line for line in stored if line not in bad]

    def _append(self, tx: Tx, log: LogId, head: Head | None, fields: Callable[[Signer], Json]) -> None:
        if self._may_sign(tx, log.origin):
            at = _line_time(tx, log.origin)
            self._bridge(tx, log.origin, at)
            self._write(tx, log, head, at, fields)

    def _bridge(self, tx: Tx, origin: str, at: int, *, always: bool = False) -> None:
        """If the next line will not follow the one before it in the files, a note says where the others are."""
        while (last := tx.lines.last(origin)) and not self._sound([last]) and last in tx.lines.held(origin):
            chain.drop_damaged(tx, last)  # or the next line would vouch for it
        end = self._end(tx, origin)
        day = tx.lines.day_up_to(origin, day_of(at))
        before = day.last_seq if day else 0
        if before < end.seq and (day or always or not last):
            reason = lines.CLOCK if last and last.seq == end.seq else lines.LOST
            self._write(tx, LogId(origin), None, at, _fixed(lines.gap(origin, before + 1, end.seq, reason)))

    def _end(self, tx: Tx, origin: str) -> ChainMark:
        """The line that the next must follow. It may be lost, or damaged, and its mark still has its hash."""
        last, mark = tx.lines.last(origin), tx.chains.get(origin) or ChainMark(origin, 0, lines.NO_LINE)
        if last and (last.seq > mark.seq or (last.seq == mark.seq and self._sound([last]))):
            return chain.mark_of(last)
        return mark

    def _write(
        self, tx: Tx, log: LogId, head: Head | None, at: int, fields: Callable[[Signer], Json]
    ) -> None:
        end, day = self._end(tx, log.origin), tx.lines.day_up_to(log.origin, day_of(at))
        try:
            begun = day and day.day == day_of(at)
            signer = self._finishing(day.witness_key) if day and begun else self._identity.signer(at)
            content = fields(signer)
            text = lines.seal_line(content, iso(at), end.seq + 1, end.hash, signer)
        except LocalError as error:
            raise _CannotSign(error) from None
        size, root = (head.size, head.root) if head else (None, None)
        tx.lines.add(
            Line(log, end.seq + 1, at, content["status"], size, root, text), str(signer.public_key), HELD
        )
        self._written(tx, log.origin)

    def _finishing(self, key: str) -> Signer:
        """A day file is finished by the key that began it, since `verify.mjs` fails on a mix."""
        if signer := self._identity.signer_of(PublicKey.parse(key)):
            return signer
        raise LocalError(
            f"today's day file was begun by the key {key}, which we no longer hold. "
            "Put that key back, or wait for UTC midnight."
        )


def is_dated_ahead(tx: Tx, origin: str) -> bool:
    """Whether new lines would go to the file of a day that has not come."""
    last = tx.lines.last(origin)
    return bool(last and last.at > tx.now + HOUR and day_of(last.at) > day_of(tx.now))


def lost_lines(tx: Tx, origin: str, noted_after: int = 0) -> list[tuple[int, int]]:
    """The first and last seq of each stretch that a note of ours calls lost, and that has not turned up."""
    noted = _noted_lost(tx, origin, noted_after)
    return [
        span for span in noted if not all(tx.lines.at(origin, seq) for seq in range(span[0], span[1] + 1))
    ]


def _noted_lost(tx: Tx, origin: str, after: int = 0) -> list[tuple[int, int]]:
    notes = []
    for line in tx.lines.gaps(origin):
        if line.seq > after:
            with suppress(Invalid):  # it is damaged
                notes.append(line.fields)
    return [lost for note in notes if (lost := note_in(note).lost)]


def unnoted_holes(tx: Tx, origin: str) -> list[tuple[int, int]]:
    """Short of those that span whole days: a reader expects these, and a runner reads only its last days."""
    holes = tx.lines.holes(origin)
    noted, days = (_noted_lost(tx, origin), tx.lines.days(origin)) if holes else ([], [])
    found = []
    for first, last in holes:
        before, after = tx.lines.at(origin, first - 1), tx.lines.at(origin, last + 1)
        near = before and after and after.at // DAY - before.at // DAY <= 1
        if near or any(day.first_seq < first and last < day.last_seq for day in days):
            found += lines.unexplained((first, last), noted)
    return found


def _line_time(tx: Tx, origin: str) -> int:
    """`at` does not go backwards with the clock. Only `set_clock_back` takes it there."""
    last = tx.lines.last(origin)
    return max(tx.now, last.at) if last else tx.now


def _fixed(fields: Json) -> Callable[[Signer], Json]:
    return lambda _: fields
