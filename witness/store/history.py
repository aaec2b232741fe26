"""A log's recent past, in queries whose cost does not depend on how long the store has been in use."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from witness.core.head import LogId
from witness.f916.lines import COUNTERSIGNED
from witness.store.driver import Connection
from witness.store.incidents import Incident
from witness.store.lines import OURSELVES
from witness.store.table import OF_LOG


class Period(NamedTuple):
    """The first and last time in a short period that we accepted a head, and the size that it reached."""

    first_at: int
    last_at: int
    size: int


def sizes(db: Connection) -> Iterator[tuple[LogId, int, bool, bool]]:
    """Of every log, with whether it is retired and whether a log list has named it, and without its head."""
    sql = """SELECT origin, name, size, retirement % 2,
             EXISTS (SELECT 1 FROM named_values v WHERE v.name = 'listed/' || logs.origin)
             FROM logs WHERE (origin, name) > (?, ?) ORDER BY origin, name LIMIT 2000"""
    last = LogId("")
    while rows := db.rows(sql, last):
        for origin, name, size, retired, listed in rows:
            yield (last := LogId(origin, name)), size, bool(retired), bool(listed)


def last_countersigned(db: Connection, origin: str) -> int | None:
    sql = "SELECT max(at) FROM latest_lines WHERE peer = ? AND origin = ? AND name != ''"
    at: int | None = db.rows(sql, (OURSELVES, origin))[0][0]
    return at


def incidents_since(db: Connection, origins: tuple[str, str], since: int) -> list[Incident]:
    """Those that were open at any time since then."""
    sql = "SELECT body FROM incidents WHERE origin IN (?, ?) AND (closed_at IS NULL OR closed_at > ?)"
    return [msgspec.json.decode(body, type=Incident) for (body,) in db.rows(sql, (*origins, since))]


def began(db: Connection, origin: str) -> int | None:
    """The time of the oldest line that we hold of a registry."""
    rows = db.rows("SELECT at FROM lines WHERE origin = ? ORDER BY seq LIMIT 1", (origin,))
    return rows[0][0] if rows else None


def day_before(db: Connection, origin: str, day: str) -> str | None:
    """The last earlier day with a day file."""
    sql = "SELECT day FROM days WHERE origin = ? AND day < ? ORDER BY day DESC LIMIT 1"
    rows = db.rows(sql, (origin, day))
    return rows[0][0] if rows else None


def countersigned(db: Connection, log: LogId, days: Sequence[str], width: int) -> list[Period]:
    """Our countersignatures of these days, oldest first, in periods of `width` milliseconds."""
    sql = f"""SELECT min(at), max(at), max(size) FROM lines WHERE {OF_LOG} AND day = ? AND status = ?
              GROUP BY at / {width:d} ORDER BY 1"""
    # A day at a time, so that no planner prefers to walk all of the registry's lines.
    return [Period(*row) for day in days for row in db.rows(sql, (*log, day, COUNTERSIGNED))]


def accepted(db: Connection, log: LogId, limit: int) -> list[Period]:
    """The newest heads that we accepted, oldest first. It serves for logs that have no day files."""
    newest = f"SELECT seen_at, size, standing FROM heads WHERE {OF_LOG} ORDER BY size DESC LIMIT ?"
    rows = db.rows(newest, (*log, limit))
    return [Period(at, at, size) for at, size, standing in reversed(rows) if standing == "signed"]
