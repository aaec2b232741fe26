"""Proving that a dossier hides nothing, by reading the log itself from one of its events on.

A dossier proves that its events are in the log, not that they are all: a registry could leave out
a later seal, and sign the rest. But an event's inclusion proof holds the tree's whole left edge.
If the rows after it grow that edge to a signed root, they are the log, and every one has been seen.
"""

from collections.abc import Iterable, Iterator
from functools import reduce
from hashlib import sha256
from pathlib import Path

import msgspec

from witness.core.encoding import quoted, read_proof
from witness.core.errors import Invalid, Outage
from witness.core.head import Head, LogId
from witness.core.jsontext import Json, dumps, load_object
from witness.core.tree import Frontier
from witness.f916.dossier import EVENTS, Event
from witness.f916.paging import rows_after
from witness.f916.rows import row_hash, row_leaf
from witness.seal.network import Show
from witness.seal.outcomes import Reason, Stop
from witness.system.files import read_lines, require_text
from witness.verify.record import Record
from witness.verify.remote import MAX_PAGES, Remote
from witness.verify.report import Verdict


class Progress(msgspec.Struct, frozen=True):
    """How far the log has been read. The next check goes on from here."""

    start: int  # the leaf of the event that the reading began with
    size: int
    row_id: int  # of the last row read
    edge: dict[int, bytes]  # the newest complete subtree of each height
    count: int  # of the citizen's own rows among those read
    digest: str  # of their hashes

    def __post_init__(self) -> None:
        if any(self.size >> height & 1 and height not in self.edge for height in range(64)):
            raise ValueError("the tree's edge is incomplete")


def starting_at(event: Event, head: Head) -> Progress:
    """`event` has been proved under `head`."""
    assert event.leaf_index is not None and event.hash
    index, last, siblings = event.leaf_index, head.size - 1, iter(read_proof(event.row["proof"]))
    edge = {}
    for height in range(last.bit_length()):
        if index >> height & 1:
            edge[height] = next(siblings)
        elif index >> height < last >> height:
            next(siblings)
    edge |= enumerate(Frontier(index, lambda height, _: edge[height]).append(row_leaf(event.hash)))
    return Progress(index, index + 1, event.id, edge, 1, _fold("", event.hash))


async def fetch_rows(remote: Remote, progress: Progress, head: Head, path: Path, show: Show | None) -> None:
    since = progress.row_id
    wanted = total = head.size - progress.size
    with path.open("wb") as file:
        for _ in range(MAX_PAGES):
            if wanted <= 0:
                return
            page = await rows_after(remote, EVENTS, since)
            rows = [row for row in page.rows if row.get("hash")][:wanted]
            file.writelines(dumps(row) + b"\n" for row in rows)
            wanted -= len(rows)
            if show:
                show(LogId(head.log.name), total - wanted, total)
            if not page.more:
                return
            since = page.rows[-1]["id"]
    raise Outage(f"reading the log takes more than the limit of {MAX_PAGES:,} pages")


def saved_rows(path: Path) -> Iterator[Json]:
    for number, text in read_lines(path):
        require_text(text or "", what := f"line {number} of the log's rows")
        yield load_object(text or "", what)


def read_on(progress: Progress, rows: Iterable[Json], head: Head, record: Record) -> Progress:
    """Raises `Stop` or `Invalid` unless the rows lead to `head`, and the record lists the citizen's."""
    if head.size < progress.size:
        raise Stop(Reason.REPLAYED, f"the log is shown at size {head.size}, but was seen at {progress.size}")
    edge, row_id, count, digest = dict(progress.edge), progress.row_id, progress.count, progress.digest
    frontier = Frontier(progress.size, lambda height, _: progress.edge[height])
    listed, hidden = {event.hash for event in record.events}, None
    for row in rows:
        if frontier.size == head.size:
            break
        if type(number := row.get("id")) is not int or number <= row_id:
            continue
        row_id, chain_hash = number, row_hash(EVENTS, row)
        edge |= enumerate(frontier.append(row_leaf(chain_hash)))
        if row.get("citizen_id") == record.citizen_id:
            count, digest = count + 1, _fold(digest, chain_hash)
            if chain_hash not in listed and (not hidden or str(row.get("kind")).startswith("memory.")):
                hidden = (row, frontier.size)
    if frontier.size < head.size:
        raise Invalid(f"the log's rows end at leaf {frontier.size}, short of the signed size {head.size}")
    if frontier.root() != head.root:
        raise Invalid(f"the log's rows after leaf {progress.size} do not give the signed root at {head.size}")
    if hidden:
        text = f"the log holds an event that the dossier leaves out: {quoted(hidden[0].get('kind'))}, "
        text += quoted(hidden[0].get("detail"))
        older = hidden[1] > record.heads[-1].size  # than the witnesses' head: a cache can do that
        raise Stop(Reason.HIDDEN_EVENT, text, Verdict.INPUT_UNUSABLE if older else Verdict.DIVERGED)
    first = next((n for n, event in enumerate(record.events) if event.leaf_index == progress.start), None)
    since = () if first is None else record.events[first : first + count]
    if reduce(_fold, (event.hash or "" for event in since), "") != digest:
        raise Stop(Reason.HIDDEN_EVENT, "the dossier no longer lists the events that were read in the log")
    return Progress(progress.start, head.size, row_id, edge, count, digest)


def _fold(digest: str, chain_hash: str) -> str:
    return sha256(f"{digest}{chain_hash}".encode()).hexdigest()
