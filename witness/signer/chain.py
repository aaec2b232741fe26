"""A registry's chain of lines in the store: those that are released, and after them those that are held."""

from witness.core.custody import ChainMark
from witness.core.ed25519 import PublicKey
from witness.f916 import lines
from witness.keys import Identity
from witness.signer import keys
from witness.store.lines import HELD, OURSELVES, Line
from witness.store.logs import LogState
from witness.store.store import Tx


def vouch(tx: Tx, identity: Identity, origin: str, through: int = HELD) -> None:
    """Give held lines a batch, and their heads a mark. They leave once the journal has that batch."""
    held = [line for line in tx.lines.held(origin) if line.seq <= through]
    for line in held:
        fields = line.fields
        keys.note_use(tx, identity, PublicKey.parse(fields["witness_public_key"]))
        _offer(tx, line)
        if line.status == lines.COUNTERSIGNED:
            head, mark = lines.head_of(fields), tx.marks.get(line.log)
            if not mark or mark.head.size < head.size:
                last = tx.logs.get(line.log)
                state = (
                    last if last and last.head == head else LogState(head, lines.proved_from(fields), line.at)
                )
                tx.marks.set(state, tx.custody.batch())
    if held:
        tx.lines.set_batch(origin, through, tx.custody.batch())
        tx.chains.set(mark_of(held[-1]), tx.custody.batch())


def hold_after(tx: Tx, batch: int) -> None:
    """Undo `vouch` for the lines of later batches."""
    for mark in tx.chains.after(batch):
        last = tx.lines.last(mark.origin, batch)
        first = last.seq + 1 if last else 0
        tx.lines.hold(mark.origin, first)
        _forget(tx, mark.origin, first, HELD)
        if last:
            tx.chains.set(mark_of(last), batch)
        else:
            tx.chains.drop(mark.origin)


def withdraw(tx: Tx, origin: str) -> None:
    """Nobody has seen the held lines, so they can be taken back."""
    if held := tx.lines.held(origin):
        drop(tx, origin, held[0].seq)


def add_released(tx: Tx, line: Line, key: PublicKey) -> None:
    """A line that is public already."""
    if tx.lines.add(line, str(key), tx.custody.batch()):
        _offer(tx, line)


def drop(tx: Tx, origin: str, first: int, last: int = HELD) -> None:
    tx.lines.drop(origin, first, last)
    _forget(tx, origin, first, last)


def _forget(tx: Tx, origin: str, first: int, last: int) -> None:
    if tx.latest_lines.forget_ours(origin, first, last):
        for line in filter(
            None, [*tx.lines.newest_countersignatures(origin), tx.lines.last(origin, HELD - 1)]
        ):
            _offer(tx, line)


def drop_damaged(tx: Tx, line: Line) -> None:
    """Held lines after it would not follow anything."""
    origin = line.log.origin
    drop(tx, origin, line.seq, HELD if line in tx.lines.held(origin) else line.seq)


def mark_of(line: Line) -> ChainMark:
    return ChainMark(line.log.origin, line.seq, lines.line_hash(line.text))


def _offer(tx: Tx, line: Line) -> None:
    tx.latest_lines.offer(OURSELVES, line, countersigned=line.status == lines.COUNTERSIGNED)
