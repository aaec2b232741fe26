"""Following one file that should only grow, over HTTP, without fetching it whole each time."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from hashlib import sha256
from typing import NamedTuple

import msgspec

from witness.core.errors import Outage
from witness.system.clock import HOUR, span
from witness.system.files import MAX_LINE
from witness.system.http import DEADLINE, Http, Request, Stream

MAX_FEED = 256 << 20
RECHECK = 6 * HOUR  # a Range cannot show an edit that keeps the length, so this often we hash it all
END = 64 << 10  # the last bytes of a file, which hold its newest lines

_ANCHOR = 256
_PROGRESS = 64 << 10  # bytes that must come within each timeout
# A line with a head has 300 bytes or more. Lines far shorter are what a few kilobytes of gzip expand to.
_SHORT_LINE, _SHORT_LINES = 64, 10_000
_CUT = "it was cut: the file is shorter than before"


class Position(msgspec.Struct, omit_defaults=True):
    """How far a file has been read. It always stands at the end of a line."""

    offset: int = 0
    digest: str = ""  # a hash chain over every line before it
    anchor: str = ""  # the hash of the last bytes before it, which each Range asks for again
    etag: str = ""
    checked: int = 0  # when `digest` was last compared with the file
    unfinished: bool = False  # the last reading stopped at one of our limits


class Timeouts(NamedTuple):
    silence: float = DEADLINE  # of the server. The time that we spend on its lines does not count
    request: float = DEADLINE  # in all


class End(NamedTuple):
    lines: list[bytes]  # the last whole ones
    size: int  # of the file


class Missing(Outage):
    """The server says that there is no such file."""


class Changed(Exception):
    """What we read before is not in this answer. The text says how."""


class Shorter(Changed):
    """The answer ends before the place that we had reached."""


# Takes a line (None if it is too long) and whether its newline has come. Returns whether to go on.
Taker = Callable[[bytes | None, bool], bool]

DEFAULT_TIMEOUTS = Timeouts()


async def follow(
    http: Http, url: str, position: Position, now: int, take: Taker, timeouts: Timeouts = DEFAULT_TIMEOUTS
) -> bool:
    """Hand each new line to `take`, and move `position` past it. Gives whether the end was reached.

    Raises `Changed`, or `Outage`, after which `position` still counts what was taken.
    """
    ranged = position.offset > _ANCHOR and 0 <= now - position.checked < RECHECK
    start = position.offset - _ANCHOR if ranged else 0
    headers = {"If-None-Match": position.etag} if position.etag else {}
    async with _answer(http, url, headers | (_range(f"{start}-") if ranged else {}), timeouts) as stream:
        if stream.status == 304 and position.etag:
            return True
        if stream.status == 416 and ranged:
            raise Shorter(_CUT)
        chunks = stream.chunks
        if stream.status == 200 and ranged and position.unfinished:
            chunks = _after(chunks, start)  # hashing it all at each step would make catching up quadratic
        elif stream.status == 200:
            start = 0
        elif stream.status != 206 or not stream.headers.get("content-range", "").startswith(
            f"bytes {start}-"
        ):
            raise (Missing if stream.status in (404, 410) else Outage)(f"it answered HTTP {stream.status}")

        known, etag_before, position.etag = position.offset, position.etag, ""
        position.unfinished = not await _read(chunks, start, position, take)
        if not start:
            position.checked = now
        if position.unfinished:
            return False
        etag = stream.headers.get("etag", "")
        position.etag = etag if re.fullmatch(r"[!-~]{1,200}", etag) else ""
        if start and position.offset == known and etag_before not in ("", position.etag):
            position.checked, position.etag = 0, ""  # it changed, yet gained no line: look at all of it
    return True


async def end_of(http: Http, url: str, timeouts: Timeouts) -> End | None:
    """A file's newest lines, or None if the server will not give them. Raises `Outage`."""
    async with _answer(http, url, _range(f"-{END}"), timeouts) as stream:
        part = re.match(r"bytes ([0-9]{1,15})-", stream.headers.get("content-range", ""))
        if stream.status != 200 and not (stream.status == 206 and part):
            return None
        size, last = int(part[1]) if part and stream.status == 206 else 0, b""
        async for chunk in stream.chunks:
            size, last = size + len(chunk), (last + chunk[-END:])[-END:]
    whole = last.split(b"\n")[size > len(last) : -1]
    return End([text for line in whole if (text := line.strip())], size)


def _range(wanted: str) -> dict[str, str]:
    """Of a compressed answer, the range would count other bytes."""
    return {"Range": f"bytes={wanted}", "Accept-Encoding": "identity"}


@asynccontextmanager
async def _answer(
    http: Http, url: str, headers: Mapping[str, str], timeouts: Timeouts
) -> AsyncIterator[Stream]:
    """Its body is bounded in size, and its timeout runs only while we wait for the server."""
    loop = asyncio.get_running_loop()

    async def timed(chunks: AsyncIterator[bytes], timeout: asyncio.Timeout) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in chunks:
            left, before, size = (timeout.when() or 0) - loop.time(), size, size + len(chunk)
            timeout.reschedule(None)
            yield chunk[: MAX_FEED - before]
            if size > MAX_FEED:
                raise _too_large()
            await asyncio.sleep(0)
            timeout.reschedule(
                loop.time() + (timeouts.silence if size // _PROGRESS > before // _PROGRESS else left)
            )

    request = Request(url, headers=headers, deadline=timeouts.request)
    try:
        async with asyncio.timeout(timeouts.silence) as timeout, http.stream(request) as stream:
            yield Stream(stream.status, stream.headers, timed(stream.chunks, timeout))
    except TimeoutError:
        raise Outage(f"no whole answer within {span(timeouts.silence)}") from None


def _too_large() -> Outage:
    return Outage(f"it is larger than the limit of {MAX_FEED:,} bytes")


async def _after(chunks: AsyncIterator[bytes], start: int) -> AsyncIterator[bytes]:
    async for chunk in chunks:
        if start < len(chunk):
            yield chunk[start:]
        start = max(0, start - len(chunk))


async def _read(chunks: AsyncIterator[bytes], start: int, position: Position, take: Taker) -> bool:
    """Check the bytes up to `position` against what we remember, and take the lines after it."""
    known, at, count = position.offset, start, 0
    chain, recent, line = sha256(), b"", b""
    caught_up = not known
    async for chunk in chunks:
        for match in re.finditer(rb"[^\n]*\n|[^\n]+", chunk):
            at += len(piece := match[0])
            if at > MAX_FEED:
                raise _too_large()
            chain.update(piece)
            recent = (recent + piece)[-_ANCHOR:]
            line += piece[: MAX_LINE + 2 - len(line)]
            if not piece.endswith(b"\n"):
                continue
            if (count := count + 1) > _SHORT_LINES + (at - start) // _SHORT_LINE:
                raise Outage(f"it serves over {_SHORT_LINES:,} lines that are too short to hold a head")
            digest, anchor = chain.hexdigest(), sha256(recent).hexdigest()
            if caught_up:
                position.offset, position.digest, position.anchor = at, digest, anchor
                if not take(_bounded(line), True):
                    return False
                await asyncio.sleep(0)  # a long feed must not hold up countersigning
            elif at >= known:
                if at > known or anchor != position.anchor or (not start and digest != position.digest):
                    raise Changed("it was rewritten: lines that we had read have changed or moved")
                digest, caught_up = position.digest, True
            chain, line = sha256(digest.encode()), b""
    if not caught_up:
        raise Shorter(_CUT)
    if line:
        take(_bounded(line), False)
    return True


def _bounded(line: bytes) -> bytes | None:
    return line.strip() if len(line) <= MAX_LINE + 1 else None
