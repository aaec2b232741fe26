"""Following one file that should only grow, over HTTP, without fetching it whole each time."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from hashlib import sha256

import msgspec

from witness.core.errors import Outage
from witness.system.clock import HOUR
from witness.system.files import MAX_LINE
from witness.system.http import Http, Request, Stream

MAX_FEED = 256 << 20
RECHECK = 6 * HOUR  # a Range cannot show an edit that keeps the length, so this often we hash it all

_ANCHOR = 256


class Position(msgspec.Struct, omit_defaults=True):
    """How far a file has been read. It always stands at the end of a line."""

    offset: int = 0
    digest: str = ""  # a hash chain over every line before it
    anchor: str = ""  # the hash of the last bytes before it, which each Range asks for again
    etag: str = ""
    checked: int = 0  # when `digest` was last compared with the file


class Missing(Outage):
    """The server says that there is no such file."""


class Changed(Exception):
    """What we read before is no longer there. The text says how."""


# Takes a line (None if it is too long) and whether its newline has come. Returns whether to go on.
Taker = Callable[[bytes | None, bool], bool]


async def follow(http: Http, url: str, position: Position, now: int, take: Taker) -> bool:
    """Hand each new line to `take`, and move `position` past it. Gives whether the end was reached.

    Raises `Changed`, or `Outage`, after which `position` still counts what was taken.
    """
    ranged = position.offset > _ANCHOR and 0 <= now - position.checked < RECHECK
    start = position.offset - _ANCHOR if ranged else 0
    headers = {"If-None-Match": position.etag} if position.etag else {}
    if ranged:  # of a compressed answer, the range would count other bytes
        headers |= {"Range": f"bytes={start}-", "Accept-Encoding": "identity"}

    async with http.stream(Request(url, headers=headers)) as stream:
        if stream.status == 304 and position.etag:
            return True
        if stream.status == 416 and ranged:
            raise Changed("it was cut: the file is shorter than before")
        if stream.status == 200:
            start = 0
        elif stream.status != 206 or not stream.headers.get("content-range", "").startswith(
            f"bytes {start}-"
        ):
            raise (Missing if stream.status in (404, 410) else Outage)(f"it answered HTTP {stream.status}")

        known, etag_before, position.etag = position.offset, position.etag, ""
        if not await _read(stream, start, position, take):
            return False
        etag = stream.headers.get("etag", "")
        position.etag = etag if re.fullmatch(r"[!-~]{1,200}", etag) else ""
        if not start:
            position.checked = now
        elif position.offset == known and etag_before not in ("", position.etag):
            position.checked, position.etag = 0, ""  # it changed, yet gained no line: look at all of it
    return True


async def _read(stream: Stream, start: int, position: Position, take: Taker) -> bool:
    """Check the bytes up to `position` against what we remember, and take the lines after it."""
    known, at, count = position.offset, start, 0
    chain, recent, line = sha256(), b"", b""
    caught_up = not known
    async for piece in _pieces(stream):
        at += len(piece)
        if at > MAX_FEED:
            raise Outage(f"it is larger than the limit of {MAX_FEED:,} bytes")
        chain.update(piece)
        recent = (recent + piece)[-_ANCHOR:]
        line += piece[: MAX_LINE + 2 - len(line)]
        if not piece.endswith(b"\n"):
            continue
        digest, anchor = chain.hexdigest(), sha256(recent).hexdigest()
        if caught_up:
            position.offset, position.digest, position.anchor = at, digest, anchor
            if not take(_bounded(line), True):
                return False
        elif at >= known:
            if at > known or anchor != position.anchor or (not start and digest != position.digest):
                raise Changed("it was rewritten: lines that we had read have changed or moved")
            digest, caught_up = position.digest, True
        chain, line, count = sha256(digest.encode()), b"", count + 1
        if caught_up or count % 256 == 0:
            await asyncio.sleep(0)  # a long feed must not hold up countersigning
    if not caught_up:
        raise Changed("it was cut: the file is shorter than before")
    if line:
        take(_bounded(line), False)
    return True


def _bounded(line: bytes) -> bytes | None:
    return line.strip() if len(line) <= MAX_LINE + 1 else None


async def _pieces(stream: Stream) -> AsyncIterator[bytes]:
    """The body, cut after each newline and wherever a chunk ends."""
    async for chunk in stream.chunks:
        for match in re.finditer(rb"[^\n]*\n|[^\n]+", chunk):
            yield match[0]
