"""Fetching a witness's lines from a URL. Its path may hold a secret, so errors name only its origin."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from witness.core.errors import Invalid, Outage
from witness.core.jsontext import dumps, load_answer
from witness.evidence.published import fetch_pages, page_name
from witness.f916.dossier import objects_in
from witness.f916.witness_rotation import ROTATIONS_FILE
from witness.system.clock import DAY, day_of
from witness.system.files import MAX_FILE
from witness.system.http import Http, Request
from witness.system.urls import canonical_origin, folder_of, origin_of
from witness.verify.collected import note_fetched

MAX_FEED = 256 << 20
MAX_REGISTRIES = 100  # of one node
FEED_DEADLINE = 120.0

_PUBLIC = "public/"  # where a node serves its `public_dir`


class _Absent(Outage):
    """No lines are at this URL. Any other outage may hide a refusal, and ends the search."""


async def download(http: Http, url: str, folder: Path, now: int, origins: Sequence[str]) -> None:
    """`url` is of a file, of day files with `{date}`, of their folder, of a `public_dir` or of a node."""
    origin, site = origin_of(url), _Site(http, folder, now, origins)
    if "{date}" in url:
        ways = [site.days]
    elif "?" in url or url.endswith(".jsonl"):
        ways = [site.feed]
    else:
        ways = [site.day_folder, site.public_dir, site.node]
        ways = [*ways, site.feed] if url.endswith("/") else [site.feed, *ways]
    causes = []
    for way in ways:
        try:
            return await way(url)
        except _Absent as error:
            causes.append(str(error))
        except Outage as error:
            raise Outage(f"{origin}: {error}") from None
    more = "; no folder or node with day files of today or yesterday is there" * (len(ways) > 1)
    raise Outage(f"{origin}: {causes[0]}{more}")


class _Site:
    def __init__(self, http: Http, folder: Path, now: int, origins: Sequence[str]) -> None:
        self._http = http
        self._folder = folder
        self._now = now
        self._days = day_of(now - DAY), day_of(now)
        self._origins = origins

    async def feed(self, url: str) -> None:
        await self._save(url, self._folder / "feed.jsonl")
        note_fetched(self._folder / "feed.jsonl", self._now)
        await self._save_evidence(url, self._folder)

    async def days(self, url: str) -> None:
        await self._save_any({url.replace("{date}", day): f"{day}.jsonl" for day in self._days})
        await self._save_evidence(url, self._folder)

    async def day_folder(self, url: str) -> None:
        await self.days(_as_folder(url) + "{date}.jsonl")

    async def public_dir(self, url: str) -> None:
        await self._published(_as_folder(url), self._origins)

    async def node(self, url: str) -> None:
        """Its status names its registries. Only their folders' names are taken from it, and no URL."""
        base = _as_folder(url)
        for candidate in dict.fromkeys((base, _as_folder(base.removesuffix(f"/{_PUBLIC}")))):
            answer = await self._http.fetch(Request(f"{candidate}v1/status"))
            if answer.status == 429 or answer.status >= 500:
                raise Outage(f"it answered HTTP {answer.status}")
            try:
                listed = objects_in(load_answer(answer.body, "the status"), "registries")
                named = [canonical_origin(str(entry.get("origin"))) for entry in listed[:MAX_REGISTRIES]]
            except Invalid:
                named = []
            if named:
                return await self._published(candidate + _PUBLIC, named)
        return await self._published(base + _PUBLIC, self._origins)  # a proxy may pass only the files

    async def _published(self, base: str, origins: Iterable[str]) -> None:
        folders = list(map(folder_of, origins))
        names = [f"{folder}/{day}.jsonl" for folder in folders for day in self._days]
        await self._save_any({base + name: name for name in names})
        for folder in folders:
            await self._save_evidence(f"{base}{folder}/", self._folder / folder)
        with suppress(_Absent):
            await self._save(base + ROTATIONS_FILE, self._folder / ROTATIONS_FILE, MAX_FILE)

    async def _save_evidence(self, url: str, folder: Path) -> None:
        number = 0
        async for pieces in fetch_pages(self._http, url):
            number += 1
            folder.mkdir(exist_ok=True)
            (folder / page_name(number)).write_bytes(dumps({"evidence": pieces}))

    async def _save_any(self, names: dict[str, str]) -> None:
        """A witness may be a day old, or not yet have run today."""
        missing = []
        for url, name in names.items():
            try:
                await self._save(url, self._folder / name)
            except _Absent as error:
                missing.append(str(error))
        if len(missing) == len(names):
            raise _Absent(f"for {' and '.join(self._days)}, {missing[0] if missing else 'it has no file'}")

    async def _save(self, url: str, path: Path, limit: int = MAX_FEED) -> None:
        async with self._http.stream(Request(url, deadline=FEED_DEADLINE)) as stream:
            if stream.status != 200:
                raise (_Absent if stream.status == 404 else Outage)(f"it answered HTTP {stream.status}")
            first = await anext(stream.chunks, b"")
            if first.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
                # In a day file's place, a page may be a proxy's error.
                raise (Outage if url.endswith(".jsonl") else _Absent)(
                    "it serves a web page, not lines of JSON"
                )
            path.parent.mkdir(exist_ok=True)
            with path.open("wb") as file:
                file.write(first)
                async for chunk in stream.chunks:
                    file.write(chunk)
                    if file.tell() > limit:
                        raise Outage(f"it is larger than the limit of {limit:,} bytes")


def _as_folder(url: str) -> str:
    return url.rstrip("/") + "/"
