"""How each log grew in the last days, and when we failed to countersign it."""

from itertools import pairwise

from witness.config.schema import Config
from witness.core.head import LogId
from witness.core.jsontext import Json
from witness.report.lapses import lapses, merged
from witness.store import history
from witness.store.history import Period
from witness.store.lines import OURSELVES
from witness.store.logs import LogState
from witness.store.store import Tx
from witness.system.clock import DAY, day_of

PLOTTED_DAYS = 7  # as many as a runner reads back
CALENDAR_DAYS = 90
LONGEST_PAUSE = 5_400_000  # even an unchanged head gets a line each hour, at the next poll

_PERIODS = 240  # in one plot; each is shorter than any gap
_HEADS = 2100  # a week of five-minute heads


def growth(config: Config, tx: Tx, state: LogState) -> Json:
    """Times are in milliseconds. `gaps` is None where no day file records our presence."""
    log, since = state.head.log, (tx.now // DAY - PLOTTED_DAYS + 1) * DAY
    poll = next((section.poll for section in config.registry if section.origin == log.origin), 0)
    lined = [] if config.node.watch_only or not log.name else _countersigned(tx, log, since)
    periods = (
        lined
        or history.accepted(tx.db, log, _HEADS)
        or [Period(state.grown_at, state.grown_at, state.head.size)]
    )
    start, end = max(since, periods[0].first_at), max(tx.now, *(period.last_at for period in periods))
    # It begins at the size that the log had then, and keeps one point of each period.
    width = (end - start) // _PERIODS + 1
    points = {max(p.last_at - start, -1) // width: [max(p.last_at, start), p.size] for p in periods}
    pauses = [
        (earlier.last_at, later.first_at)
        for earlier, later in pairwise([*lined, Period(end, end, state.head.size)])
        if later.first_at - earlier.last_at > LONGEST_PAUSE + poll * 1000
    ]
    gaps = merged([*pauses, *lapses(config, tx, log, start)], start, end) if lined else []
    return {"start": start, "end": end, "points": list(points.values()), "gaps": gaps if lined else None}


def _countersigned(tx: Tx, log: LogId, since: int) -> list[Period]:
    """From the last one before `since`, if there is one."""
    began, last = history.began(tx.db, log.origin), tx.latest_lines.countersigned(OURSELVES, log)
    if began is None or last is None:
        return []
    size, at = last
    width = min(max(tx.now - began, 0), tx.now - since) // _PERIODS + 1
    days = [day_of(since + number * DAY) for number in range(PLOTTED_DAYS)]
    before = history.day_before(tx.db, log.origin, days[0])
    earlier = history.countersigned(tx.db, log, [before], DAY) if before else []
    found = [*earlier, *history.countersigned(tx.db, log, days, width)]
    if not found or found[-1].last_at < at:
        found.append(Period(at, at, size))
    # A log that had no line for days before the plot begins, as in a halt, was missed and is not new.
    if found[0].first_at > since > (known := tx.heads.first_seen_above(log, -1) or since):
        found.insert(0, Period(known, known, found[0].size))
    return found


def calendar(config: Config, tx: Tx, origin: str) -> list[Json]:
    """Each day since we began, up to `CALENDAR_DAYS`, with the number of lines in its day file."""
    began = history.began(tx.db, origin)
    if began is None or config.node.watch_only or config.node.publish_first:  # a runner knows too few days
        return []
    today = tx.now // DAY
    days = [
        day_of(n * DAY) for n in range(min(today, max(began // DAY, today - CALENDAR_DAYS + 1)), today + 1)
    ]
    lines = {day.day: day.lines for day in tx.lines.days(origin, days[0])}
    return [{"day": day, "lines": lines.get(day, 0)} for day in days]


def recent_days(tx: Tx, origin: str) -> list[str]:
    """Those that have a day file, newest first."""
    since = day_of(tx.now - (CALENDAR_DAYS - 1) * DAY)
    return [day.day for day in reversed(tx.lines.days(origin, since)) if day.lines]
