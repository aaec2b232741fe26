"""Reading a feed: the static files that another witness publishes.

A URL names one growing file, or day files: with `{date}` in it, or as their copy `latest.jsonl`.
Nothing in a feed is believed but registry-signed heads, and whatever is wrong with it is the feed's fault.
"""

from contextlib import suppress
from dataclasses import dataclass

import msgspec

from gossip.sightings import Sightings, time_of
from gossip.tail import Changed, Missing, Position, follow
from witness.core.errors import Outage
from witness.core.jsontext import Json
from witness.f916.lines import line_hash
from witness.system.clock import DAY, day_of, iso
from witness.system.http import Http

MAX_HEADS = 20_000  # of one reading; the next goes on from there
MAX_LINES = 200_000
CATCH_UP_DAYS = 7

_DISORDER = 600_000  # overlapping runs of an honest witness append a little out of order
_LATEST = "/latest.jsonl"


class FileCursor(Position, omit_defaults=True):
    day: str = ""  # of its first line
    newest: int = 0  # the latest `at`
    tip: str = ""  # the hash of its last line, where lines are chained


class Cursor(msgspec.Struct, omit_defaults=True):
    """All that is remembered of a feed between readings. `msgspec.to_builtins` makes it JSON."""

    files: dict[str, FileCursor] = {}  # by day, or "" for the one file


@dataclass(frozen=True, slots=True)
class Reading:
    """How a reading went. Keep `cursor` only once its heads have been dealt with."""

    cursor: Cursor
    problem: str | None  # why the feed could not be read to its end
    rewritten: str | None  # how it has done other than grow
    more: bool  # a limit was reached, so read again


async def read_feed(http: Http, url: str, cursor: Cursor, seen: Sightings, now: int) -> Reading:
    """Read what has been added since `cursor` into `seen`."""
    reader = _Reader(http, seen, now)
    files = {day: msgspec.structs.replace(file) for day, file in cursor.files.items()}
    problem = None
    try:
        if "{date}" in url:
            await reader.days(url, files)
        else:
            await reader.single(url, files)
    except Outage as error:
        problem = str(error)
    return Reading(Cursor(files), problem, reader.rewritten, reader.more)


async def read_whole_feed(http: Http, url: str, seen: Sightings, now: int) -> str | None:
    """Read to the end, however long the feed. Gives the reason if that failed."""
    reading = await read_feed(http, url, Cursor(), seen, now)
    while reading.more and not reading.problem and not reading.rewritten:
        reading = await read_feed(http, url, reading.cursor, seen, now)
    return reading.problem or reading.rewritten


class _Reader:
    def __init__(self, http: Http, seen: Sightings, now: int) -> None:
        self._http = http
        self._seen = seen
        self._now = now
        self._lines = 0
        self._most_heads = len(seen.heads) + MAX_HEADS
        self.rewritten: str | None = None
        self.more = False

    async def days(self, url: str, files: dict[str, FileCursor]) -> None:
        """Yesterday's file is read all day, because its last lines may be published late."""
        days = self._days_since(min(files, default=day_of(self._now - DAY)))
        for day in set(files) - set(days):
            del files[day]
        found = False
        for day in days:
            with suppress(Missing):  # a day without a run has no file
                await self._file(url.replace("{date}", day), files, day)
                found = True
            if self.more:
                return
            if day not in days[-2:]:
                files.pop(day, None)
        if not found:
            raise Outage("it has no file for today or yesterday (HTTP 404)")

    async def single(self, url: str, files: dict[str, FileCursor]) -> None:
        before = files.get("")
        try:
            await self._file(url, files, "")
        finally:
            anew = before and url.endswith(_LATEST) and "" < before.day < files[""].day
            if anew:  # as it does at every midnight
                self.rewritten = None
        if before and anew:  # the day files beside it hold what we missed, if they are published
            before.etag = ""
            for day in self._days_since(before.day):
                if before.day <= day < files[""].day:
                    with suppress(Outage):
                        await self._file(
                            f"{url.removesuffix(_LATEST)}/{day}.jsonl", {before.day: before}, day
                        )

    def _days_since(self, first: str) -> list[str]:
        days = [day_of(self._now - ago * DAY) for ago in range(CATCH_UP_DAYS, -1, -1)]
        return [day for day in days if day >= min(first, days[-2])]

    async def _file(self, url: str, files: dict[str, FileCursor], name: str) -> None:
        change = None
        if name in files:
            try:
                await self._follow(url, files[name])
                return
            except Changed as error:
                change = str(error)
        fresh = FileCursor()
        try:
            await self._follow(url, fresh)
        except Outage:
            if fresh.day:  # real lines came before the connection failed
                files[name], self.rewritten = fresh, change or self.rewritten
            raise
        files[name], self.rewritten = fresh, change or self.rewritten

    async def _follow(self, url: str, file: FileCursor) -> None:
        seen, start = self._seen, file.offset
        lines, objects, newest = seen.lines, seen.objects, file.newest

        def take(text: bytes | None, whole: bool) -> bool:
            self._lines += 1
            if text and not start and seen.lines == lines and text.lstrip(b"\xef\xbb\xbf").startswith(b"<"):
                raise Outage("it serves a web page, not lines of JSON")
            if whole and text != b"":
                self._check(file, text or b"", seen.take(text), newest)
            elif text and (text.endswith(b"}") or not text.startswith(b"{")):
                seen.take(text)  # only its newline is missing; a torn line waits for its end
            return len(seen.heads) < self._most_heads and self._lines < MAX_LINES

        self.more |= not await follow(self._http, url, file, self._now, take)
        if not start and seen.lines > lines and seen.objects == objects:
            raise Outage("it serves something other than lines of JSON")

    def _check(self, file: FileCursor, text: bytes, line: Json, newest_before: int) -> None:
        if at := min(time_of(line), self._now + _DISORDER):
            if at < newest_before - _DISORDER:
                self.rewritten = (
                    f"it was backfilled: a line dated {iso(at)} follows one of {iso(newest_before)}"
                )
            file.day, file.newest = file.day or day_of(at), max(file.newest, min(at, self._now))
        if "line_sig" in line:
            if file.tip and line.get("prev") != file.tip:
                self.rewritten = "it was rewritten: a line's `prev` is not the hash of the line before"
            file.tip = line_hash(text)
