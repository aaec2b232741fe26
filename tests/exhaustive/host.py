"""One host of the model: the order in which the signer and the git publisher read and write.

Each step is a generator that yields after every durable write, which is where it can crash. It names the code
that it follows, and leaves each decision to the real `rule`, `fence` and `recovery`.
"""

from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from tests.exhaustive import merging
from tests.exhaustive.histories import head_of
from tests.exhaustive.records import NO_FILES, Files, Journal, Line, State, Store, Tx
from witness.core.custody import Custody, Position, Provenance, Reach
from witness.signer import fence, recovery, rule
from witness.signer.fence import Open, Provisional, Stopped
from witness.signer.marker import Named
from witness.store.lines import HELD

REMOTE = "origin 0 refs/heads/main /"


class Attempt(NamedTuple):
    """How far `Publishing._attempt` has come."""

    next: str
    fetched: Files | None = None
    edition: Files | None = None
    proposal: Journal | None = None


class StoreMarker(NamedTuple):
    position: Position
    seen: Journal | None = None  # in the place of its digest


class Process(NamedTuple):
    released: int = 0
    level_at: Position | None = None
    may_append: bool = False  # `JournalFile.end` is set
    attempt: Attempt | None = None


@dataclass(frozen=True)
class Host:
    store: Store | None = None
    public: Files = NO_FILES
    store_marker: StoreMarker | None = None  # None: missing, or a copy
    journal_marker: Position | None = None
    process: Process | None = None

    @property
    def parts(self):
        return self.store, self.public, self.store_marker, self.journal_marker, self.process

    @cached_property
    def _hash(self):
        return hash(self.parts)

    def __hash__(self):
        return self._hash


def _vouches(marker, record):
    return bool(marker and Named(marker).vouches_for(Named(record)))


class Node:
    """A host while it takes one step."""

    def __init__(self, host, setup):
        self.store, self.public, self.store_marker, self.journal_marker, self.process = host.parts
        self.setup = setup

    @property
    def host(self):
        return Host(self.store, self.public, self.store_marker, self.journal_marker, self.process)

    @property
    def fence(self):
        return fence.fence(self.store.custody, self.setup)

    @property
    def awaits_remote(self):
        return self.store.custody.provenance is Provenance.COPY and self.fence == Provisional()

    @property
    def _writes_records(self):
        return fence.writes_records(self.store.custody, self.setup)

    @contextmanager
    def _write(self):
        yield (tx := Tx(self.store))
        self.store = tx.store

    def _remember(self, **fields):
        self.process = self.process._replace(**fields)

    def _batch(self, tx):
        self._note_journaled(tx)
        tx.batch()

    def _note_journaled(self, tx):
        tx.set_custody(journaled=max(tx.store.custody.journaled, self.process.released))

    def upkeep(self):
        with self._write() as tx:
            self._note_journaled(tx)
        yield

    def _scan(self):
        journal = self.public.journal
        self._remember(may_append=bool(journal and self.journal_marker == journal.position))
        return journal

    # copies.py, custodian.py and records.py

    def start(self, run):
        self.process, self.store = Process(), self.store or Store(Custody("key", Provenance.COPY))
        journal, complete = self._scan(), False
        if not self._is_very_store():
            with self._write() as tx:
                _note_copy(tx, journal, run)
            complete = self._holds_all(journal)
        elif self.process.may_append and journal.position.run == self.store.custody.run:
            journal = None
        yield
        yield from self._take(Files(journal, self.public.lines), outside=False, complete=complete)
        if self.store.custody.provenance is Provenance.ORIGINAL:
            with self._write() as tx:
                self._resume(tx)
            return
        whole = complete and self.public.lines is not None
        with self._write() as tx:
            custody = tx.store.custody
            lacks_one_push = whole and journal.pending and (custody.pending or _is_complete(tx, journal))
            needs_it = (
                self.setup.git and fence.fence(replace(custody, pending=False), self.setup) != Provisional()
            )
            tx.set_custody(pending=bool(lacks_one_push and needs_it))
        if whole and not journal.pending:
            yield from self._become_original(lambda tx: _is_complete(tx, journal))

    def _is_very_store(self):
        custody, journal = self.store.custody, self.public.journal
        if custody.provenance is Provenance.COPY:
            return False
        brought = not (journal and _vouches(self.journal_marker, journal.position))
        if journal and recovery.is_rolled_back(custody, journal.position, brought=brought):
            return False
        return _vouches(self.store_marker and self.store_marker.position, custody.position)

    def _holds_all(self, journal):
        if not journal or not _vouches(self.journal_marker, journal.position):
            return False
        marker = self.store_marker
        return not marker or marker.seen in (None, journal) or marker.position.batch <= journal.position.batch

    def _take(self, files, *, outside=True, complete=False):
        store, journal = self.store, files.journal
        expected = bool(outside and journal and recovery.is_own_proposal(store.custody, journal.position))
        unknown = [line for line in files.lines or () if line not in store.lines_up_to(HELD - 1)]
        with self._write() as tx:
            merging.take(tx, lines=unknown, expected=expected, complete=complete)
        yield
        with self._write() as tx:
            merging.take(tx, journal=journal, expected=expected, complete=complete)
        yield

    def _consulted(self, journal):
        def lacks_only_its_push(tx):
            very, claims = self.public.journal, tx.store.journal_after(-1).claims
            is_very = very and _vouches(self.journal_marker, very.position)
            return is_very and recovery.lacks_only_its_push(very, journal, claims)

        def settles(tx):
            ours = journal and recovery.is_its_branch(journal.remote, REMOTE, True)
            if ours and (lacks_only_its_push(tx) if tx.store.custody.pending else _is_complete(tx, journal)):
                tx.set_custody(remote=journal.remote and REMOTE)
                return True
            tx.set_custody(stopped="the remote lacks signatures")
            return False

        if self.awaits_remote:
            yield from self._become_original(settles)
        with self._write() as tx:
            if tx.store.custody.is_original:
                tx.change(recovery.with_remote(tx.store.custody, REMOTE, self.setup.reach))
        yield

    def _become_original(self, condition):
        self.store_marker = StoreMarker(self.store.custody.position)
        yield
        with self._write() as tx:
            if condition(tx):
                tx.set_custody(provenance=Provenance.ORIGINAL)
                tx.set(adopted=tx.store.chain.seq if tx.store.chain else 0)
                self._resume(tx)
        yield

    def _resume(self, tx):
        custody, setup = tx.store.custody, self.setup
        if not custody.is_original:
            return
        if fence.fence(custody, setup) == Open():
            if tx.store.unmarked:
                tx.set_mark(tx.store.unmarked)
            tx.vouch()
            tx.change(replace(tx.store.custody, pending=False))
        if custody.reach is not Reach.NONE or setup.cosigns or tx.store.chain:
            tx.change(replace(tx.store.custody, reach=setup.reach))

    # adopt.py and peers.py

    def adopt(self, remote, remembered):
        """Each is None if it could not be asked."""

        def adopts(tx):
            tx.set_custody(stopped="")
            return True

        if remote:
            yield from self._take(remote)
        if remembered:
            yield from self.hear(remembered)
        yield from self._become_original(adopts)

    def hear(self, line):
        with self._write() as tx:
            merging.take(tx, lines=[line], scattered=True)
        yield

    # signer.py and lines.py

    def offer(self, head, proof, pushed):
        """A pushed head is a note, and is cosigned. A polled one gets a line."""
        last, now = self.store.last, self.fence
        match rule.rule(last and head_of(last.head), head_of(head), proof, False):
            case rule.Sign():
                state = State(head, last and last.head)
            case rule.Repeat():
                state = last
            case _:
                return
        with self._write() as tx:
            tx.set(last=state, ours=tx.store.ours | {head})
            if not isinstance(now, Stopped):
                self._sign(tx, state, now == Open(), pushed)
        yield

    def _sign(self, tx, state, is_open, pushed):
        vouches = is_open or (pushed and fence.answers_pushes(tx.store.custody, self.setup))
        if pushed and (vouches or not tx.store.unmarked):
            self._note_signature(tx)
            tx.set(cosigned=state.head)
        if vouches and tx.store.unmarked:
            self._batch(tx)
            tx.set_mark(state)
        lines = tx.store.lines_up_to(HELD)
        if pushed or any(line.state.head == state.head for line in lines):
            return
        end, chain = lines[-1].mark if lines else None, tx.store.chain
        end = chain if not end or (chain and end.seq < chain.seq) else end
        seq, prev = (end.seq, end.hash) if end else (0, "")
        tx.add_line(Line(seq + 1, prev, f"{prev}/{state.head}@{tx.store.custody.run}", state), HELD)
        if is_open:
            self._batch(tx)
            self._note_signature(tx)
            tx.vouch()

    def _note_signature(self, tx):
        if tx.store.custody.reach < self.setup.reach:
            self._batch(tx)
            tx.set_custody(reach=self.setup.reach)

    # release.py and folder.py

    def write_files(self):
        if is_level := (yield from self._level()):
            self.public = self.public._replace(lines=self.store.lines_up_to(self.process.released))
            yield
        return is_level

    def _level(self):
        custody, journal = self.store.custody, self.public.journal
        end = journal.position if self.process.may_append else None
        is_level = self._writes_records
        if not is_level:
            if custody.stopped:
                self.journal_marker = None
                yield
                self.store_marker = None
        elif end and end.run == custody.run and end.batch < custody.batch:
            yield from self._write_journal(journal.then(self.store.journal_after(end.batch)))
        elif end == custody.position:
            if custody.is_original and self.process.level_at != end:
                yield from self._mark()
        elif custody.position != self.process.level_at:
            is_level = yield from self._rewrite()
        if is_level:
            self._remember(level_at=custody.position)
        self._remember(released=max(self.process.released, custody.batch if is_level else custody.journaled))
        yield
        return is_level

    def _rewrite(self):
        found, whole = self._scan(), self.store.journal_after(-1)
        if found and merging.has_news(self.store, found):
            return False
        yield from self._write_journal(
            found if found and found.says == whole.says and not whole.pending else whole
        )
        return True

    def _write_journal(self, journal):
        self.public = self.public._replace(journal=journal)
        self._remember(may_append=True)
        yield
        if self.store.custody.is_original:
            yield from self._mark()

    def _mark(self):
        self.journal_marker = self.public.journal.position
        yield
        self.store_marker = StoreMarker(self.store.custody.position, self.public.journal)
        yield

    # publishing.py

    def fetch(self, remote):
        yield from self._take(remote)
        yield from self._consulted(remote.journal)
        self._remember(attempt=Attempt("note pending", remote))

    def note_pending(self):
        attempt = self.process.attempt
        self._remember(attempt=None, level_at=None)
        self._scan()
        if not (yield from self.write_files()):
            return
        with self._write() as tx:
            if (pending := tx.store.holds_back) != tx.store.custody.pending:
                tx.batch()
                tx.set_custody(pending=pending)
        yield
        proposes = pending and (yield from self._level())
        self._remember(attempt=attempt._replace(next="propose" if proposes else "gather"))

    def propose(self):
        """Also the release that follows, and gathering what is to be sent."""
        attempt, store, proposal = self.process.attempt, self.store, None
        self._remember(attempt=None)
        if attempt.next == "propose" and store.holds_back and self._writes_records:
            custody, held, news = store.custody, store.held, store.journal_after(self.process.released)
            proposal = Journal(
                Position(custody.run, custody.batch + 1),
                max(custody.reach, self.setup.reach) if held else custody.reach,
                False,
                custody.remote,
                store.unmarked or news.mark,
                held[-1].mark if held else news.chain,
            )
            lines = store.lines_up_to(HELD) if held else self.public.lines
            edition = Files(self.public.journal.then(proposal), lines)
        if (yield from self._level()):
            self._remember(
                attempt=Attempt("send", attempt.fetched, edition if proposal else self.public, proposal)
            )

    def end_send(self, acknowledged):
        proposal = self.process.attempt.proposal
        self._remember(
            attempt=Attempt("note published", proposal=proposal) if acknowledged and proposal else None
        )
        yield

    def note_published(self):
        proposal = self.process.attempt.proposal
        with self._write() as tx:
            self._batch(tx)
            tx.set_custody(pending=False)
            if proposal.chain:
                self._note_signature(tx)
            merging.take(tx, journal=proposal)
        self._remember(attempt=None)
        yield


def _is_complete(tx, journal):
    return recovery.is_complete(journal.claims, tx.store.journal_after(-1).claims)


def _note_copy(tx, journal, run):
    custody = tx.store.custody
    if custody.provenance is not Provenance.COPY and not custody.stopped:
        journaled = recovery.surely_journaled(custody, journal and journal.position)
        if tx.store.mark_batch > journaled:
            tx.set(mark=None, mark_batch=0, cosigned=None)
        tx.hold_after(journaled)
        custody = replace(custody, journaled=min(journaled, custody.batch))
    tx.set(custody=recovery.as_copy(custody, run, 0))
