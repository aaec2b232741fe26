"""Reading rows page by page, and checking each one's hash and its link to the row before."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

import msgspec

from witness.core.encoding import read_hash
from witness.core.errors import Invalid, Outage
from witness.core.jsontext import Json, dumps
from witness.f916.client import Refused, RegistryClient
from witness.f916.paging import LEDGER_ROWS, Page, rows_after
from witness.f916.rows import GENESIS, hashed_part, row_hash, row_leaf

MAX_LEAFLESS_PAGES = 20  # in one reading. Only sealed rows bring its end nearer


class Position(msgspec.Struct, frozen=True):
    """A place in a log: after `size` leaves, the last of them from this row."""

    size: int = 0
    row_id: int = 0
    chain_hash: str = GENESIS


class Flaw(msgspec.Struct, frozen=True):
    """A bad row. With `row`, it hashes to its leaf but does not link: evidence, once a head covers it."""

    before: Position
    row_id: int
    problem: str
    row: bytes | None = None  # its hashed part, as JSON

    def __str__(self) -> str:
        return f"row {self.row_id} (leaf {self.before.size}) {self.problem}"


@dataclass(frozen=True, slots=True)
class Stretch:
    """One page of rows, checked."""

    start: Position
    end: Position
    leaves: list[bytes]
    rows: list[Json]  # one for each leaf
    flaws: list[Flaw]
    cut: bool = False  # it ends before a row that the page leaves out


class OtherBranch(Exception):
    """The row at which a reading was to resume is gone, or is another row now."""


async def read(client: RegistryClient, log: str, start: Position, size: int) -> AsyncIterator[Stretch]:
    """From `start` until there are `size` leaves or no more rows. Raises `Outage` or `OtherBranch`.

    Rows past `size` are dropped unseen: no signature covers them yet, so they may still change.
    """
    since, leafless, resuming = start.row_id, 0, start.size > 0
    while start.size < size:
        for _ in range(2):  # a page that was spoiled on the way costs one request, not a whole reading
            page = await (_resume(client, log, start) if resuming else rows_after(client, log, since))
            stretch = _check(log, page, start, size) if page else None
            if stretch and not stretch.flaws:
                break
        if not page or not stretch:
            raise OtherBranch
        yield stretch
        if stretch.cut and not stretch.flaws:
            served = f"the registry serves only {LEDGER_ROWS} rows of this log"
            raise Outage(f"{served}, and leaf {stretch.end.size} is not among them")
        if not page.more:
            return
        leafless += not stretch.leaves
        if leafless > MAX_LEAFLESS_PAGES:
            raise Outage(f"more than {MAX_LEAFLESS_PAGES} pages of rows hold no sealed row")
        start, since, resuming = stretch.end, page.rows[-1]["id"] if page.rows else since, False
        await asyncio.sleep(0)


async def _resume(client: RegistryClient, log: str, start: Position) -> Page | None:
    """The rows after `start`, provided that its own row has not changed, as far as that can be seen."""
    try:
        page = await rows_after(client, log, start.row_id - 1)
    except Refused as refusal:
        if refusal.status == 400:  # the answer to an id beyond the newest
            return None
        raise
    if page.rows and page.rows[0].get("hash") == start.chain_hash:
        return replace(page, rows=page.rows[1:])
    return page if page.selection and not (page.rows and page.rows[0]["id"] == start.row_id) else None


def _check(log: str, page: Page, start: Position, size: int) -> Stretch:
    at, leaves, rows, flaws = start, [], [], []
    for row in page.rows:
        if at.size == size:
            break
        served = row.get("hash")
        if served is None and not at.size:
            continue  # it predates sealing
        if page.selection and row["id"] > at.row_id + 1 and row.get("prev_hash") != at.chain_hash:
            break
        if flaw := _flaw_of(log, row, at):
            flaws.append(flaw)
        if not flaw or _is_hash(served):
            leaves.append(row_leaf(row["hash"]))
            rows.append(row)
            at = Position(at.size + 1, row["id"], row["hash"])
    return Stretch(start, at, leaves, rows, flaws, page.selection and at.size < size)


def _flaw_of(log: str, row: Json, before: Position) -> Flaw | None:
    if row.get("hash") is None:
        return Flaw(before, row["id"], "has no hash, although sealing had begun")
    try:
        whole = row_hash(log, row) == row["hash"]
    except Invalid:
        whole = False
    if not whole:
        return Flaw(before, row["id"], "has fields that do not give its hash")
    if row["prev_hash"] != before.chain_hash:
        return Flaw(before, row["id"], "does not link to the row before it", dumps(hashed_part(log, row)))
    return None


def _is_hash(value: object) -> bool:
    try:
        return bool(read_hash(value, "hash"))
    except Invalid:
        return False
