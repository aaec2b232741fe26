"""Reading a feed: the static files that another witness publishes.

A URL names one growing file, or day files: with `{date}` in it, or as their copy `latest.jsonl`.
Nothing in a feed is believed but registry-signed heads, and whatever is wrong with it is the feed's fault.
A gap note that the feed's witness signed explains missing lines, and the steps back of a clock that was ahead.
A cache may serve an older copy, which looks like a cut until the newer one is back.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from gossip.sightings import Sightings, seq_of, time_of
from gossip.tail import DEFAULT_TIMEOUTS, Changed, End, Missing, Position, Shorter, Timeouts, end_of, follow
from witness.core.ed25519 import PublicKey
from witness.core.errors import Invalid, Outage
from witness.core.jsontext import Json, load_object
from witness.f916.chain import Note, Seqs, next_prev, note_in
from witness.f916.lines import line_hash, line_signed_by, missing_in, unexplained
from witness.system.clock import DAY, HOUR, day_of, iso
from witness.system.http import Http

MAX_HEADS = 10_000  # of one reading; the next goes on from there
MAX_LINES = 200_000
LEAST_LINES = 1000  # that a reading takes although its time is up
CATCH_UP_DAYS = 7

_DISORDER = 600_000  # overlapping runs of an honest witness append a little out of order
_LATEST = "/latest.jsonl"
_MAX_HOLES = 256  # that wait for a note
_UNLINKED = "it was rewritten: a line's `prev` is not the hash of the line before"


class FileCursor(Position, omit_defaults=True):
    day: str = ""  # of its first line
    newest: int = 0  # the latest `at`
    tip: str = ""  # the hash of its last line, where lines are chained
    first_seq: int = 0
    seq: int = 0  # of that last line
    key: str = ""  # that it names
    last: str = ""  # the hash of its last line, of any shape
    dated: int = 0  # the latest `at`, even if that was still to come
    older_since: int = 0  # since when each answer has been an older copy


class Cursor(msgspec.Struct, omit_defaults=True):
    """All that is remembered of a feed between readings. `msgspec.to_builtins` makes it JSON."""

    files: dict[str, FileCursor] = {}  # by day, and "" for the one file or `latest.jsonl`
    holes: list[Seqs] = []  # missing seqs, whose note may be in what a limit left unread


@dataclass(frozen=True, slots=True)
class Reading:
    """How a reading went. Keep `cursor` only once its heads have been dealt with."""

    cursor: Cursor
    problem: str | None  # why the feed could not be read to its end
    rewritten: str | None  # how it has done other than grow
    more: bool  # a limit was reached, so read again


@dataclass(frozen=True, slots=True)
class Limits:
    timeouts: Timeouts = DEFAULT_TIMEOUTS
    patience: float = HOUR / 1000  # an older copy that is served for longer is a cut
    time_is_up: Callable[[], bool] = lambda: False


_DEFAULT_LIMITS = Limits()


async def read_newest(http: Http, url: str, seen: Sightings, now: int, timeouts: Timeouts) -> int | None:
    """Read a feed's last lines into `seen`. Gives its size, if it is one file. Raises `Outage`."""
    for name in dict.fromkeys(url.replace("{date}", day_of(day)) for day in (now, now - DAY)):
        if end := await end_of(http, name, timeouts):
            for text in end.lines[-LEAST_LINES:]:
                seen.take(text)
                await asyncio.sleep(0)
            return end.size if name == url and not url.endswith(_LATEST) else None
    return None


async def read_feed(
    http: Http, url: str, cursor: Cursor, seen: Sightings, now: int, limits: Limits = _DEFAULT_LIMITS
) -> Reading:
    """Read what has been added since `cursor` into `seen`."""
    reader = _Reader(http, seen, now, cursor.holes, limits)
    files = {day: msgspec.structs.replace(file) for day, file in cursor.files.items()}
    problem = None
    try:
        if "{date}" in url:
            await reader.days(url, files)
        else:
            await reader.single(url, files)
    except Outage as error:
        problem = str(error)
    if reader.more:
        return Reading(Cursor(files, reader.holes), problem, reader.rewritten, True)
    return Reading(Cursor(files), problem, reader.rewritten or (_UNLINKED if reader.holes else None), False)


class _Reader:
    def __init__(self, http: Http, seen: Sightings, now: int, holes: list[Seqs], limits: Limits) -> None:
        self._limits = limits
        self._may_pause = True
        self._http = http
        self._seen = seen
        self._now = now
        self._lines = 0
        self._most_heads = seen.head_count + MAX_HEADS
        self._elsewhere: list[Seqs] = []  # what this reading's clock notes name
        self.holes = list(holes)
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
            anew = before and url.endswith(_LATEST) and self._moved_on(before, files[""])
            if anew:
                self.rewritten = None
        if not before or not url.endswith(_LATEST):
            return
        if not anew and _was_ahead(before) and "" < files[""].day < before.day:
            # The note may be in a day that we missed, and the step back is judged in this reading.
            change, self.rewritten, self._may_pause = self.rewritten, None, False
            await self._catch_up(url, self._missed(before, files[""].day))
            self.rewritten = self.rewritten or (None if self._is_left(before) else change)
        elif anew:
            files |= self._missed(before, files[""].day)
        if not self.more:
            await self._catch_up(url, files)

    def _moved_on(self, before: FileCursor, after: FileCursor) -> bool:
        """Whether `latest.jsonl` has become another day's file: at midnight, or with its witness's clock."""
        if not before.day or not after.day or before.day == after.day:
            return False
        if after.day < before.day:
            return _was_ahead(before) and self._is_left(before)
        is_due = after.day <= day_of(self._now + _DISORDER)
        return is_due or 0 < before.seq < after.first_seq or self._is_left(before)

    def _is_left(self, file: FileCursor) -> bool:
        """Whether a note says that the witness has gone on from this file in another."""
        return not unexplained((file.seq, file.seq), self._elsewhere)

    def _missed(self, before: FileCursor, until: str) -> dict[str, FileCursor]:
        since = day_of(before.newest) if _was_ahead(before) else before.day
        known = {before.day: msgspec.structs.replace(before, etag="")}
        return {day: known.get(day, FileCursor()) for day in self._days_since(since) if since <= day < until}

    async def _catch_up(self, url: str, files: dict[str, FileCursor]) -> None:
        """The day files beside `latest.jsonl` hold what we missed, if they are published."""
        for day in sorted(files.keys() - {""}):
            with suppress(Outage):
                if not await self._file(f"{url.removesuffix(_LATEST)}/{day}.jsonl", files, day):
                    return
            del files[day]

    def _days_since(self, first: str) -> list[str]:
        days = [day_of(self._now - ago * DAY) for ago in range(CATCH_UP_DAYS, -1, -1)]
        return [day for day in days if day >= min(first, days[-2])]

    async def _file(self, url: str, files: dict[str, FileCursor], name: str) -> bool:
        """False if a limit stopped it."""
        change = None
        if name in files:
            try:
                return await self._go_on(url, files[name])
            except Changed as error:
                change = str(error)
        fresh = FileCursor()
        try:
            ended = await self._follow(url, fresh)
        except Outage:
            if fresh.day:  # real lines came before the connection failed
                files[name], self.rewritten = fresh, change or self.rewritten
            raise
        files[name], self.rewritten = fresh, change or self.rewritten
        return ended

    async def _go_on(self, url: str, file: FileCursor) -> bool:
        """As `_follow`, but an older copy leaves our place as it is, until `patience` has run out."""
        try:
            ended = await self._follow(url, file)
        except Changed as change:
            if not (shorter := isinstance(change, Shorter)) and not url.endswith(_LATEST):
                raise
            end = await end_of(self._http, url, self._limits.timeouts) or End([], 0)
            since = min(file.older_since or self._now, self._now)
            overdue = self._now - since > self._limits.patience * 1000
            if shorter and end.size >= file.offset and file.checked:  # another copy: look at all of it
                file.checked, file.etag = 0, ""
                return await self._go_on(url, file)
            lines = _objects_in(end)
            flapping = shorter and end.size >= file.offset
            if overdue or not (flapping or _is_older(end, lines, file, shorter=shorter)):
                raise
            for line in lines:
                self._seen.take_again(line)
                await asyncio.sleep(0)
            file.older_since = since
            return True
        file.older_since = 0
        return ended

    async def _follow(self, url: str, file: FileCursor) -> bool:
        seen, start = self._seen, file.offset
        lines, objects, newest = seen.lines, seen.objects, file.newest

        def take(text: bytes | None, whole: bool) -> bool:
            nonlocal newest
            if text == b"":
                return True
            self._lines += 1
            if text and not start and seen.lines == lines and text.lstrip(b"\xef\xbb\xbf").startswith(b"<"):
                raise Outage("it serves a web page, not lines of JSON")
            if whole:
                newest = self._check(file, text or b"", seen.take(text), newest)
            elif text and (text.endswith(b"}") or not text.startswith(b"{")):
                seen.take(text)  # only its newline is missing; a torn line waits for its end
            paused = self._may_pause and self._lines >= LEAST_LINES and self._limits.time_is_up()
            return seen.head_count < self._most_heads and self._lines < MAX_LINES and not paused

        ended = await follow(self._http, url, file, self._now, take, self._limits.timeouts)
        self.more |= not ended
        if not start and seen.lines > lines and seen.objects == objects:
            raise Outage("it serves something other than lines of JSON")
        return ended

    def _check(self, file: FileCursor, text: bytes, line: Json, newest_before: int) -> int:
        """Gives the time that the lines after this one may not be much older than."""
        lost, elsewhere = self._signed_note(file, line)
        if elsewhere:
            self._elsewhere.append(elsewhere)
            file.newest, newest_before = (min(each, time_of(line)) for each in (file.newest, newest_before))
        file.dated = max(file.dated, dated := time_of(line))
        if at := min(dated, self._now + _DISORDER):
            if at < newest_before - _DISORDER:
                self.rewritten = (
                    f"it was backfilled: a line dated {iso(at)} follows one of {iso(newest_before)}"
                )
            file.day = file.day or day_of(dated if "line_sig" in line else at)
            file.newest = max(file.newest, min(at, self._now))
        if "line_sig" in line:
            self._link(file, text, line, elsewhere)
        if lost:
            self.holes = [part for hole in self.holes for part in unexplained(hole, [lost])]
        file.last = line_hash(text)
        return newest_before

    def _link(self, file: FileCursor, text: bytes, line: Json, elsewhere: Seqs | None) -> None:
        seq = seq_of(line)
        if file.tip and line.get("prev") not in (file.tip, file.last):
            # A cursor of an earlier release has no seq, so only a note can say where the hole begins.
            first = file.seq + 1 if file.seq else (missing_in(line) or (seq, seq))[0]
            if first < seq and len(self.holes) < _MAX_HOLES:
                self.holes += unexplained((first, seq - 1), [elsewhere] if elsewhere else [])
            else:
                self.rewritten = _UNLINKED
        file.first_seq = file.first_seq if file.tip else seq
        file.tip, file.seq, file.key = next_prev(text, line), seq, str(line.get("witness_public_key"))[:64]

    def _signed_note(self, file: FileCursor, line: Json) -> Note:
        """A gap note that comes in its turn, under the key of the feed's witness."""
        if any(note := note_in(line)) and line.get("seq", 0) > file.seq:
            with suppress(Invalid):
                key = self._seen.key_of(line) or PublicKey.parse(file.key or line.get("witness_public_key"))
                if line_signed_by(line, key):
                    return note
        return Note()


def _objects_in(end: End) -> list[Json]:
    found = []
    for text in end.lines[-LEAST_LINES:]:
        with suppress(Invalid):
            found.append(load_object(text, "a line"))
    return found


def _is_older(end: End, lines: list[Json], file: FileCursor, *, shorter: bool) -> bool:
    """Whether the file may once have ended like this: before our last line, and with none that is newer."""
    if not lines:
        return not end.size
    newest = max(map(time_of, lines))
    if newest > max(file.dated, file.newest) or 0 < file.seq <= max(map(seq_of, lines)):
        return False
    if file.last in map(line_hash, end.lines):
        return False
    return shorter or day_of(newest) < file.day  # `latest.jsonl` was another day's file then


def _was_ahead(file: FileCursor) -> bool:
    """Whether its day was still to come when we last took a line from it."""
    return file.day > day_of(file.newest)
