"""`witness.signer.merge`, on the model's store. Each decision is `recovery`'s."""

from tests.exhaustive.histories import head_of
from witness.core.custody import Reach
from witness.signer import recovery
from witness.signer.recovery import Place


def take(tx, *, lines=(), journal=None, scattered=False, expected=False, complete=False):
    merge = _Merge(tx, scattered, complete)
    for line in lines:
        merge.line(line)
    if journal:
        merge.journal(journal)
    if merge.news and not expected:
        tx.set(custody=recovery.after_news(tx.store.custody, "a record", 0))


def has_news(store, journal):
    places = {_place_head(store, journal.mark.head)} if journal.mark else set()
    places |= {_place_line(store, journal.chain)} if journal.chain else set()
    return (
        recovery.is_another_run(store.custody, journal.position)
        or recovery.is_rolled_back(store.custody, journal.position)
        or not places <= {Place.KNOWN, Place.ASIDE}
    )


def _place_head(store, head):
    mark = store.mark and store.mark.head
    ours = mark == head or bool(head in store.ours and store.last)
    return recovery.place_head(head_of(head), mark and head_of(mark), ours)


def _place_line(store, line):
    end, stored = store.chain, store.line_at(line.seq)
    ours = stored.hash if stored else end.hash if end and end.seq == line.seq else None
    return recovery.place_line(line, ours, end.seq if end else 0, store.adopted)


class _Merge:
    def __init__(self, tx, scattered, complete):
        self.tx, self.scattered, self.complete = tx, scattered, complete
        self.news = False

    def journal(self, journal):
        tx, (run, batch) = self.tx, journal.position
        self.news |= recovery.is_another_run(tx.store.custody, journal.position)
        if journal.chain:
            self._chain(journal.chain)
        if journal.mark:
            self._head(journal.mark)
        custody = tx.store.custody
        since = custody.since if run == custody.run else max(custody.since, batch)
        tx.set_custody(since=since, batch=max(custody.batch, batch))
        if self.news or not custody.is_original:
            tx.set_custody(reach=max(custody.reach, journal.reach))
        if not custody.is_original and not custody.remote:
            tx.set_custody(remote=journal.remote)

    def line(self, line):
        tx = self.tx
        stored, place = tx.store.line_at(line.seq), self._chain(line.mark)
        if place is Place.AHEAD or not stored:
            self._insert(line)
        tx.set_custody(reach=max(tx.store.custody.reach, Reach.GIT))
        self._head(line.state)

    def _insert(self, line):
        before, after = (self.tx.store.line_at(line.seq + step) for step in (-1, 1))
        if (before and before.hash != line.prev) or (after and after.prev != line.hash):
            return
        if before or after or line.seq == 1 or not self.scattered:
            self.tx.add_line(line, self.tx.batch())

    def _chain(self, mark):
        match place := _place_line(self.tx.store, mark):
            case Place.RELEASED:
                self.tx.vouch(mark.seq)
            case Place.AHEAD:
                self.tx.withdraw()
                self.tx.set_chain(mark)
        self.news |= place in (Place.AHEAD, Place.CLASHES)
        return place

    def _head(self, state):
        match _place_head(self.tx.store, state.head):
            case Place.RELEASED:
                self.tx.set_mark(state)
            case Place.AHEAD:
                self._go_on_from(state)

    def _go_on_from(self, state):
        tx = self.tx
        ours, mark = tx.store.ours, tx.store.mark.head if tx.store.mark else ""
        if tx.store.unmarked:
            tx.withdraw()
            ours = frozenset(head for head in ours if len(head) <= len(mark))
        if mark and not self.complete and state.proved_from != mark:
            ours -= {mark}
        tx.set(last=state, ours=ours | {state.head})
        tx.set_mark(state)
        self.news = True
