"""Evidence as a witness publishes it: `evidence.json`, `evidence-2.json` and so on, beside its feed.

Each page is `{"evidence": [...], "more": bool}`. Nobody signs a page, since each piece proves itself.
"""

import re
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from pathlib import Path

from witness.core.errors import Invalid, Outage
from witness.core.jsontext import Json, dumps, loads
from witness.system.files import MAX_FILE, decode_text
from witness.system.http import Http, Request
from witness.system.urls import beside

MAX_PAGES = 16  # that a reader takes
PAGE_PIECES = 64

_PAGE_BYTES = 1 << 20  # unless one piece is larger
_NAME = re.compile(r"evidence(?:-([1-9][0-9]{0,5}))?\.json")


def page_name(number: int) -> str:
    return "evidence.json" if number == 1 else f"evidence-{number}.json"


def pages_among(paths: Iterable[Path]) -> list[Path]:
    """The files that are named as pages, in order."""
    named = ((path, _NAME.fullmatch(path.name)) for path in paths)
    numbered = [(path.parent, int(name[1] or 1), path) for path, name in named if name and path.is_file()]
    return [path for _, _, path in sorted(numbered)]


def pages_in(folder: Path) -> list[Path]:
    return pages_among(folder.glob("evidence*.json"))


def pieces_in(document: object) -> list[object]:
    """Of a page, an answer of `/v1/evidence`, a list, or one piece by itself. None is verified."""
    if isinstance(document, dict) and "format" not in document:
        document = document.get("evidence", document)
    return document if isinstance(document, list) else [document]


def paginate(pieces: Iterable[Json]) -> list[bytes]:
    pages: list[list[bytes]] = []
    for text in map(dumps, pieces):
        if not pages or len(pages[-1]) >= PAGE_PIECES or sum(map(len, pages[-1])) + len(text) > _PAGE_BYTES:
            pages.append([])
        pages[-1].append(text)
    return [
        b'{"evidence":[\n%b\n],"more":%b}\n' % (b",\n".join(page), dumps(page is not pages[-1]))
        for page in pages
    ]


async def fetch_pages(
    http: Http, feed_url: str, numbers: Iterable[int] = range(1, MAX_PAGES + 1)
) -> AsyncIterator[list[object]]:
    """The pieces of each page beside a feed. Raises `Outage` where the server may be holding one back."""
    for number in numbers:
        name, page = page_name(number), None
        answer = await http.fetch(Request(beside(feed_url, name)), MAX_FILE)
        if answer.status == 429 or answer.status >= 500:
            raise Outage(f"for {name} it answered HTTP {answer.status}")
        with suppress(Invalid):  # hosts say "no such file" with a 403 or a web page too
            page = loads(decode_text(answer.body, name), name) if answer.status == 200 else None
        if not isinstance(page, dict) or not isinstance(page.get("evidence"), list):
            return
        yield page["evidence"][:PAGE_PIECES]
        if page.get("more") is not True:
            return
