"""Getting a source's new lines: from a node's pages and events, from published files, or from a folder.

A reader moves the `Place` that it is given. The caller keeps that only if the lines check out.
"""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from urllib.parse import urlencode

from gossip import lineage
from gossip.feeds import Cursor, read_feed
from gossip.sightings import Sightings
from witness.collect.checking import Checker
from witness.collect.local import LocalFiles
from witness.collect.state import Place
from witness.core.errors import Invalid, Outage
from witness.core.jsontext import Json, dumps, load_answer, loads
from witness.evidence.pins import Pins
from witness.evidence.published import fetch_pages, pieces_in
from witness.f916.witness_rotation import Rotation
from witness.publish.cursor import START
from witness.system.files import MAX_LINE, read_text
from witness.system.http import Http, Request
from witness.system.urls import folder_of, origin_of
from witness.verify.sources import evidence_near, files_in, is_url, rotations_near

_NODE = -1  # as a `Place.way`
_PAGE = 1000
_MAX_STEPS = 500  # pages or pieces of one reading
_SILENCE = 45.0  # a node's stream has a comment every 15 s
_LONGEST_STREAM = 3600.0
_DATED = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_CURSOR = re.compile(r"[a-z0-9_.:,-]{1,4000}")


def source_id(source: str) -> str:
    return sha256(source.encode(errors="replace")).hexdigest()[:16]


class Reader(ABC):
    """Its methods raise `Outage`."""

    name: str  # fit to publish

    @abstractmethod
    async def read(self, place: Place, checker: Checker, now: int) -> None: ...

    @abstractmethod
    async def rotations(self, place: Place) -> Iterable[Rotation]: ...

    @abstractmethod
    async def evidence(self, place: Place, origins: Iterable[str]) -> list[object]: ...


def reader_of(source: str, http: Http, origin: str, *, only: bool) -> Reader:
    """`origin` names the registry's published folder. With `only`, a node is asked for no other's lines."""
    return Site(source, http, origin, only) if is_url(source) else Folder(Path(source))


class _Seen(Sightings):
    """What `read_feed` hands its lines to."""

    def __init__(self, checker: Checker) -> None:
        super().__init__(Pins())
        self._checker = checker

    def take(self, text: bytes | str | None) -> Json:
        fields = self._checker.take(
            text.decode("utf-8-sig", "replace") if isinstance(text, bytes) else text or ""
        )
        self.lines += 1
        self.objects += bool(fields)
        return fields


async def _read_feed(http: Http, url: str, name: str, place: Place, checker: Checker, now: int) -> None:
    """Whether it was rewritten is for the chain to say: `witness.mjs` signs none."""
    for _ in range(_MAX_STEPS):
        reading = await read_feed(http, url, place.files.get(name, Cursor()), _Seen(checker), now)
        place.files[name] = reading.cursor
        if reading.problem:
            raise Outage(reading.problem)
        if not reading.more:
            return
    raise Outage("it has more new lines than one reading takes")


class Folder(Reader):
    """A file, or a folder's feeds. Of day files, a newcomer reads the last two."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.name = path.name

    async def read(self, place: Place, checker: Checker, now: int) -> None:
        try:
            self._path.stat()
            paths = files_in(self._path)
        except OSError as error:
            raise Outage(f"cannot read it: {error.strerror}") from None
        except Invalid:
            raise Outage("the folder holds no .jsonl file") from None
        for folder in dict.fromkeys(path.parent for path in paths):
            files = [path for path in paths if path.parent == folder]
            days = [path for path in files if _DATED.fullmatch(path.stem)]
            begun = [number for number, path in enumerate(days) if source_id(str(path)) in place.files]
            first = min([*begun, max(0, len(days) - 2)])
            feeds = [path for path in files if path not in days and not (days and path.stem == "latest")]
            for path in (*days[first:], *feeds):
                await _read_feed(LocalFiles(), path.as_uri(), source_id(str(path)), place, checker, now)
            for path in days[first:-2]:
                del place.files[source_id(str(path))]

    async def rotations(self, place: Place) -> Iterable[Rotation]:
        return rotations_near(self._path)

    async def evidence(self, place: Place, origins: Iterable[str]) -> list[object]:
        pieces = []
        for path in evidence_near(self._path):
            try:
                pieces += pieces_in(loads(read_text(path), path.name))
            except Invalid:
                raise Outage(f"its {path.name} cannot be read") from None
        return pieces


class Site(Reader):
    """A URL, of any kind that `witness verify` takes."""

    def __init__(self, url: str, http: Http, origin: str, only: bool) -> None:
        self._http = http
        self._query = {"registry": origin} if only else {}
        self._base = base = url.rstrip("/")
        self.name = origin_of(url)
        self._exact = "{date}" in url or "?" in url or url.endswith(".jsonl")
        folders = ("", f"{folder_of(origin)}/", f"public/{folder_of(origin)}/")
        self._feeds = [url] if self._exact else [*(f"{base}/{each}{{date}}.jsonl" for each in folders), url]

    async def read(self, place: Place, checker: Checker, now: int) -> None:
        older = place.way is None and not self._exact and await self._latest(place, checker) == 400
        try:
            if place.way != _NODE:
                return await self._files(place, checker, now)
        except Outage:
            if not older or place.way is not None:
                raise
        # A node that does not know `latest`, and whose day files were not found, is read from its first line.
        return await self._pages(place, checker)

    async def _files(self, place: Place, checker: Checker, now: int) -> None:
        for way in range(len(self._feeds)) if place.way is None else [place.way]:
            before = checker.number
            try:
                await _read_feed(self._http, self._feeds[way], str(way), place, checker, now)
            except Outage as error:
                if place.way is not None or self._exact or checker.number > before:
                    place.way = way
                    raise
                del place.files[str(way)]
                cause = error
            else:
                place.way = way
                return
        raise Outage(f"{cause}; no node, and no day file of today or yesterday, is there")

    def _route(self, after: str) -> str:
        return (
            f"{self._base}/v1/countersignatures?{urlencode(self._query | {'after': after, 'limit': _PAGE})}"
        )

    async def _page(self, after: str) -> tuple[list[str], str, bool] | int:
        """The lines, the cursor and whether there are more; or the status of any other answer."""
        answer = await self._http.fetch(Request(self._route(after), headers={"Accept": "application/json"}))
        with suppress(Invalid):
            match load_answer(answer.body, "the page") if answer.status == 200 else None:
                case {"lines": list(lines), "cursor": str(cursor), "more": bool(more)}:
                    if _CURSOR.fullmatch(cursor):
                        return (
                            [text.decode() for text in map(dumps, lines) if len(text) <= MAX_LINE],
                            cursor,
                            more,
                        )
        return answer.status

    async def _latest(self, place: Place, checker: Checker) -> int:
        """Gives the answer's status."""
        if isinstance(page := await self._page("latest"), int):
            if page == 429 or page >= 500:
                raise Outage(f"it answered HTTP {page}")
            return page
        lines, place.after, _ = page
        place.way = _NODE
        for text in lines:
            checker.take(text, chained=False)
        checker.begin_chains()
        return 200

    async def _pages(self, place: Place, checker: Checker) -> None:
        for _ in range(_MAX_STEPS):
            if isinstance(page := await self._page(place.after or START), int):
                raise Outage(
                    "its answer is not a page of lines" if page == 200 else f"it answered HTTP {page}"
                )
            lines, place.after, more = page
            place.way = _NODE
            for text in lines:
                checker.take(text)
                await asyncio.sleep(0)
            if not (more and lines):
                return
        raise Outage("it has more new lines than one reading takes")

    async def events(self, place: Place) -> AsyncGenerator[list[tuple[str, str]], None]:
        """If it is a node: cursors and lines as they come, and none at each sign of life."""
        if place.way != _NODE:
            return
        headers = {"Accept": "text/event-stream"}
        request = Request(self._route(place.after), headers=headers, deadline=_LONGEST_STREAM)
        async with self._http.stream(request) as stream:
            if stream.status != 200 or "text/event-stream" not in stream.headers.get("content-type", ""):
                return
            rest = b""
            with suppress(TimeoutError):
                while chunk := await asyncio.wait_for(anext(stream.chunks, b""), _SILENCE):
                    *events, rest = (rest + chunk).replace(b"\r\n", b"\n").split(b"\n\n")
                    if len(rest) > 2 * MAX_LINE:
                        return
                    yield [found for event in events if (found := _event(event))]

    async def rotations(self, place: Place) -> Iterable[Rotation]:
        if place.way == _NODE:
            return await lineage.of_node(self._http, self._base)
        return await lineage.of_feed(self._http, self._feeds[place.way or 0])

    async def evidence(self, place: Place, origins: Iterable[str]) -> list[object]:
        urls = [self._feeds[place.way or 0]]
        if place.way == _NODE:
            urls = [f"{self._base}/public/{folder_of(origin)}/" for origin in origins]
        return [piece for url in urls async for page in fetch_pages(self._http, url) for piece in page]


def _event(event: bytes) -> tuple[str, str] | None:
    pairs = (line.partition(":") for line in event.decode(errors="replace").split("\n"))
    fields = {name: value.strip() for name, _, value in pairs}
    return (
        (fields["id"], fields["data"])
        if "data" in fields and _CURSOR.fullmatch(fields.get("id", ""))
        else None
    )
