"""What the model stores: one log and its chain of lines, in values that can be hashed. A head is its leaves."""

from dataclasses import replace
from typing import NamedTuple

from tests.exhaustive.histories import LOG, head_of
from witness.core.custody import ChainMark, Custody, Position, Reach
from witness.store.lines import HELD


class State(NamedTuple):
    head: str
    proved_from: str | None


class Line(NamedTuple):
    seq: int
    prev: str
    hash: str
    state: State

    @property
    def mark(self):
        return ChainMark(LOG.origin, self.seq, self.hash)


class Journal(NamedTuple):
    position: Position
    reach: Reach
    pending: bool
    remote: str
    mark: State | None
    chain: ChainMark | None

    def then(self, later):
        return later._replace(mark=later.mark or self.mark, chain=later.chain or self.chain)

    @property
    def says(self):
        return self.reach, self.pending, self.remote, self.claims

    @property
    def claims(self):
        return [*([head_of(self.mark.head)] if self.mark else []), *([self.chain] if self.chain else [])]


class Files(NamedTuple):
    """`public_dir`, or the git remote's copy."""

    journal: Journal | None = None
    lines: tuple[Line, ...] | None = None  # None: there is no state.json either

    @property
    def heads(self):
        marks = [self.journal.mark] if self.journal and self.journal.mark else []
        return {state.head for state in [*marks, *(line.state for line in self.lines or ())]}


NO_FILES = Files()


class Store(NamedTuple):
    custody: Custody
    last: State | None = None
    ours: frozenset[str] = frozenset()  # the heads whose standing is on our history
    mark: State | None = None
    mark_batch: int = 0
    cosigned: str | None = None
    lines: tuple[tuple[Line, int], ...] = ()  # each with its batch
    chain: ChainMark | None = None
    chain_batch: int = 0
    adopted: int = 0

    @property
    def held(self):
        return [line for line, batch in self.lines if batch == HELD]

    @property
    def unmarked(self):
        return self.last if self.last and not (self.mark and self.mark.head == self.last.head) else None

    @property
    def holds_back(self):
        return bool(self.held or self.unmarked)

    def line_at(self, seq):
        return next((line for line, _ in self.lines if line.seq == seq), None)

    def lines_up_to(self, batch):
        return tuple(line for line, its in self.lines if its <= batch)

    def heads_up_to(self, batch):
        heads = {line.state.head for line in self.lines_up_to(batch)}
        if self.mark and self.mark_batch <= batch:
            heads |= {self.mark.head, self.cosigned or self.mark.head}
        return heads

    def journal_after(self, batch):
        custody = self.custody
        mark = self.mark if self.mark_batch > batch else None
        chain = self.chain if self.chain_batch > batch else None
        return Journal(custody.position, custody.reach, custody.pending, custody.remote, mark, chain)


class Tx:
    """One transaction, with the writes of `witness.store` and `witness.signer.chain`."""

    def __init__(self, store):
        self.store = store
        self._batch = None

    def set(self, **columns):
        self.store = self.store._replace(**columns)

    def set_custody(self, **columns):
        self.set(custody=replace(self.store.custody, **columns))

    def batch(self):
        if self._batch is None:
            self._batch = self.store.custody.batch + 1
            self.set_custody(batch=self._batch)
        return self._batch

    def change(self, custody):
        if custody != self.store.custody:
            self.set(custody=custody)
            self.batch()

    def set_mark(self, state):
        self.set(mark=state, mark_batch=self.batch())

    def set_chain(self, mark):
        self.set(chain=mark, chain_batch=self.batch())

    def add_line(self, line, batch):
        if not self.store.line_at(line.seq):
            self.set(lines=tuple(sorted([*self.store.lines, (line, batch)])))

    def hold_after(self, batch):
        if self.store.chain_batch > batch:
            kept = self.store.lines_up_to(batch)
            first = kept[-1].seq + 1 if kept else 0
            self.set(
                lines=tuple((line, HELD if line.seq >= first else its) for line, its in self.store.lines)
            )
            if kept:
                self.set(chain=kept[-1].mark, chain_batch=batch)
            else:
                self.set(chain=None, chain_batch=0, adopted=0)

    def withdraw(self):
        if held := self.store.held:
            self.set(lines=tuple(row for row in self.store.lines if row[0].seq < held[0].seq))

    def vouch(self, through=HELD):
        held = [line for line in self.store.held if line.seq <= through]
        for line in held:
            last, mark = self.store.last, self.store.mark
            if not mark or len(mark.head) < len(line.state.head):
                self.set_mark(last if last and last.head == line.state.head else line.state)
        if held:
            self.set_chain(held[-1].mark)
            self.set(
                lines=tuple((line, self.batch() if line in held else its) for line, its in self.store.lines)
            )
