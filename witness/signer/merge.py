"""Taking a record of our own key into the store, by the cases of `recovery`. Nothing here signs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from witness.core.custody import ChainMark, Provenance, Reach
from witness.core.head import Head, LogId
from witness.evidence.pins import Pins
from witness.f916 import lines
from witness.keys import Identity
from witness.signer import chain, keys, origins, recovery
from witness.signer.furthest import forget_steps, note_step_without_proof
from witness.signer.journal import Journal
from witness.signer.recovery import Place
from witness.signer.signedlines import SignedLine, damaged
from witness.store.heads import Standing
from witness.store.lines import HELD
from witness.store.logs import LogState
from witness.store.store import Tx
from witness.system.clock import day_of


@dataclass(frozen=True, slots=True)
class Record:
    """Something that a key of ours signed. The caller has verified that."""

    source: str  # as an incident names it
    lines: Sequence[SignedLine] = ()
    heads: Sequence[LogState] = ()
    journal: Journal | None = None
    public: bool = True  # False: what it holds may be what this store still holds back
    scattered: bool = False  # its lines are single ones, not files
    expected: bool = False  # this very store made it, and may have forgotten so
    complete: bool = False  # all that the store has released is in it, or before it


@dataclass(slots=True)
class Taken:
    """For the caller to act on, in the same transaction."""

    moved: list[Head] = field(default_factory=list)  # logs now stand at these
    unlinked: list[Head] = field(default_factory=list)  # we signed or accepted these; compare them
    repaired: int = 0
    news: bool = False


def take(tx: Tx, identity: Identity, pins: Pins, record: Record) -> Taken:
    merge = _Merge(tx, identity, pins, record)
    in_order = sorted(record.lines, key=lambda item: item.line.seq)
    for item in in_order:
        merge.line(item)
    for item in reversed(in_order):
        merge.line_of_former_key(item)
    for state in record.heads:
        merge.head(state)
    if record.journal:
        merge.journal(record.journal)
    if merge.taken.news and not record.expected:
        tx.custody.set(recovery.after_news(tx.custody.get(), record.source, tx.revisions.current))
    return merge.taken


def has_news(tx: Tx, identity: Identity, journal: Journal) -> bool:
    """Whether taking it in would change the store."""
    custody = tx.custody.get()
    places = {_place_head(tx, mark.head) for mark in _binding_marks(tx, journal)}
    places |= {_place_line(tx, identity, mark) for mark in journal.chains.values()}
    return (
        recovery.is_another_run(custody, journal.position)
        or recovery.is_rolled_back(custody, journal.position)
        or not places <= {Place.KNOWN, Place.ASIDE}
    )


def take_back(tx: Tx, log: LogId) -> list[Head]:
    """Put a log back at its mark. Gives the head that we had accepted beyond that, if there was one."""
    last, mark = tx.logs.get(log), tx.marks.get(log)
    if not last or (mark and mark.head == last.head):
        return []
    chain.withdraw(tx, log.origin)
    tx.heads.forget_above(log, mark.head.size if mark else 0)
    if mark:
        tx.logs.advance(last.head, mark)
    else:
        tx.logs.forget(log)
        forget_steps(tx, log)
    return [last.head] if last.head.size else []


def _binding_marks(tx: Tx, journal: Journal) -> list[LogState]:
    return [] if recovery.only_watched(journal.reach, tx.custody.get().reach) else [*journal.marks.values()]


def _place_head(tx: Tx, head: Head) -> Place:
    mark = tx.marks.get(head.log)
    ours = bool(mark and mark.head == head) or bool(tx.heads.standing(head).ours and tx.logs.get(head.log))
    return recovery.place_head(head, mark.head if mark else None, ours)


def _place_line(tx: Tx, identity: Identity, line: ChainMark) -> Place:
    end, stored = tx.chains.get(line.origin), tx.lines.at(line.origin, line.seq)
    ours = lines.line_hash(stored.text) if stored else None
    if stored and ours != line.hash and damaged([stored], identity.public_keys):
        ours = None
    ours = ours or (end.hash if end and end.seq == line.seq else None)
    return recovery.place_line(line, ours, end.seq if end else 0, tx.chains.adopted(line.origin))


class _Merge:
    def __init__(self, tx: Tx, identity: Identity, pins: Pins, record: Record) -> None:
        self._tx = tx
        self._identity = identity
        self._pins = pins
        self._record = record
        self.taken = Taken()

    def journal(self, journal: Journal) -> None:
        tx = self._tx
        if journal.key and journal.key not in keys.counting(self._identity, tx.custody.get()):
            return
        self.taken.news |= recovery.is_another_run(tx.custody.get(), journal.position)
        if journal.position.run != tx.custody.get().run:
            self._signed_elsewhere(journal.reach)
        for mark in journal.chains.values():
            self._chain(mark)
        for state in _binding_marks(tx, journal):
            self.head(state)
        custody = tx.custody.get()
        since = (
            custody.since
            if journal.position.run == custody.run
            else max(custody.since, journal.position.batch)
        )
        custody = replace(custody, since=since, batch=max(custody.batch, journal.position.batch))
        if self.taken.news or not custody.is_original:
            custody = replace(
                custody, reach=max(custody.reach, journal.reach), shared=custody.shared or journal.shared
            )
        if not custody.is_original and not custody.remote:
            custody = replace(custody, remote=journal.remote)
        tx.custody.set(custody)
        if journal.key and custody.provenance is not Provenance.ORIGINAL:
            keys.note_use(tx, self._identity, journal.key)

    def line(self, item: SignedLine) -> None:
        tx, line = self._tx, item.line
        origin, counts = line.log.origin, item.key in keys.counting(self._identity, tx.custody.get())
        stored = tx.lines.at(origin, line.seq)
        if stored and stored != line and damaged([stored], self._identity.public_keys):
            chain.drop_damaged(tx, stored)
            self.taken.repaired, stored = self.taken.repaired + 1, None
        if not counts:  # such a line moves nothing, and may only fill in the past
            last = tx.lines.last(origin, HELD - 1)
            if not stored and last and line.seq < last.seq and day_of(line.at) <= day_of(last.at):
                self._insert(item)
            return
        place = self._chain(ChainMark(origin, line.seq, lines.line_hash(line.text)))
        if place is Place.RELEASED and not self._record.public:
            return
        if place is Place.AHEAD:
            self._signed_elsewhere(Reach.GIT)
        if place is Place.AHEAD or not stored:
            self._insert(item)
        keys.note_use(tx, self._identity, item.key)
        tx.custody.set(replace(custody := tx.custody.get(), reach=max(custody.reach, Reach.GIT)))
        if line.size is not None and "registry_sig" in item.fields:
            head = lines.head_of(item.fields)
            if line.status == lines.COUNTERSIGNED:
                self.head(LogState(head, lines.proved_from(item.fields), line.at))
            elif (
                tx.incidents.get(item.fields["incident"]) is None
            ):  # a refusal is all that is left of its fork
                self.taken.unlinked.append(head)

    def _signed_elsewhere(self, reach: Reach) -> None:
        if recovery.only_watched((custody := self._tx.custody.get()).reach, reach):
            self._tx.marks.drop_after(-1)
            self._tx.custody.set(replace(custody, reach=reach))

    def line_of_former_key(self, item: SignedLine) -> None:
        """A clock that comes back leaves such a key a day to finish. The chain's hashes vouch for those lines."""
        tx, line = self._tx, item.line
        if item.key in keys.counting(self._identity, tx.custody.get()) or tx.lines.at(
            line.log.origin, line.seq
        ):
            return
        mark, after = chain.mark_of(line), tx.lines.at(line.log.origin, line.seq + 1)
        sound = after and not damaged([after], self._identity.public_keys)
        if mark == tx.chains.get(mark.origin) or (after and sound and after.fields["prev"] == mark.hash):
            self._insert(item)

    def _insert(self, item: SignedLine) -> None:
        """Only where it links: two lines that disagree would void the day's file."""
        tx, line = self._tx, item.line
        before, after = (tx.lines.at(line.log.origin, line.seq + step) for step in (-1, 1))
        before, after = (
            near if near and not damaged([near], self._identity.public_keys) else None
            for near in (before, after)
        )
        if before and lines.line_hash(before.text) != item.fields.get("prev"):
            return
        if after and after.fields["prev"] != lines.line_hash(line.text):
            return
        # A single line begins no day's file: that would replace a fuller one which a publisher may hold.
        day = tx.lines.day_up_to(line.log.origin, day_of(line.at))
        if before or line.seq == 1 or not self._record.scattered or (day and day.day == day_of(line.at)):
            chain.add_released(tx, line, item.key)

    def _chain(self, mark: ChainMark) -> Place:
        tx = self._tx
        match place := _place_line(tx, self._identity, mark):
            case Place.RELEASED if self._record.public:
                chain.vouch(tx, self._identity, mark.origin, mark.seq)
            case Place.AHEAD:
                chain.withdraw(tx, mark.origin)
                tx.chains.set(mark, tx.custody.batch())
        self.taken.news |= place in (Place.AHEAD, Place.CLASHES)
        return place

    def head(self, state: LogState) -> None:
        match _place_head(self._tx, state.head):
            case Place.RELEASED if self._record.public:
                self._tx.marks.set(state, self._tx.custody.batch())
            case Place.ASIDE:
                self.taken.unlinked.append(state.head)
            case Place.AHEAD:
                self._go_on_from(state)

    def _go_on_from(self, state: LogState) -> None:
        tx, head = self._tx, state.head
        # What never left may be on another branch, under any origin that the log has.
        for log in sorted([head.log, *origins.namesakes(tx, self._pins, head)]):
            self.taken.unlinked += take_back(tx, log)
        last, mark = tx.logs.get(head.log), tx.marks.get(head.log)
        if mark and mark.head.size and state.proved_from != (mark.head.size, mark.head.root):
            note_step_without_proof(tx, head)
            if not self._record.complete:
                tx.heads.forget(mark.head)
                self.taken.unlinked.append(mark.head)
        tx.logs.advance(last.head if last else None, state)
        tx.heads.forget(head)
        tx.heads.add(head, Standing.SIGNED)
        tx.questions.close(head)
        tx.marks.set(state, tx.custody.batch())
        self.taken.moved.append(head)
        self.taken.news = True
