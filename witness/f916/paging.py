"""Fetching a log's rows, oldest first, with requests that polling leaves spare."""

from dataclasses import dataclass

from witness.core.encoding import MAX_SAFE_INTEGER
from witness.core.errors import Outage
from witness.core.jsontext import Json
from witness.f916.client import RegistryClient

PAGE_ROWS = 500  # what the founding registry serves at a time
LEDGER_ROWS = 200  # all that it serves of the ledger: the latest by entry_date, which a row's author chooses


@dataclass(frozen=True, slots=True)
class Page:
    """Nothing in it is verified, but each row has an `id`, and they ascend."""

    rows: list[Json]
    more: bool
    selection: bool = False  # rows may be missing before, between and after these


async def rows_after(client: RegistryClient, log: str, since: int) -> Page:
    """The next rows whose id is above `since`. Raises `Outage`."""
    if log == "ledger":
        route, member, query = "/treasury", "entries", None  # it has no cursor
    else:
        route, member, query = "/api/events", "events", {"since": since}
    document = await client.get(route, query, spare=True)
    served = document.get(member)
    if not isinstance(served, list) or not all(map(_has_id, served)):
        raise Outage(f"the answer of {route} has no list of rows with ids")
    rows = sorted((row for row in served if row["id"] > since), key=lambda row: row["id"])
    more = query is not None and bool(document.get("has_more"))
    if more and not rows:
        raise Outage(f"{route} says that there are rows after {since}, but serves none of them")
    return Page(rows, more, query is None and len(served) >= LEDGER_ROWS)


def _has_id(row: object) -> bool:
    return isinstance(row, dict) and type(row.get("id")) is int and 0 < row["id"] <= MAX_SAFE_INTEGER
