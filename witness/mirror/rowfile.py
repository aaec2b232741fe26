"""A branch's rows in one append-only file, for the day on which the registry no longer serves them.

Each page is a header (its first leaf, its count, its length) and its rows as compressed lines of JSON.
Nothing in it is believed: whoever reads a row checks it against its leaf.
"""

import struct
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from witness.core.jsontext import Json, dumps
from witness.f916.rows import hashed_part

_HEADER = struct.Struct(">QII")
_LONGEST_PAGE = 64 << 20


class Page(NamedTuple):
    first: int
    rows: int
    offset: int
    length: int


def append(path: Path, at: int, first: int, log: str, rows: Sequence[Json]) -> int:
    """Add a page in place of whatever stood after `at` bytes. Gives where the file ends."""
    body = zlib.compress(_lines([_kept_part(log, row) for row in rows]), 1)
    with path.open("ab") as file:
        if file.tell() != at:
            at = at if file.tell() > at else 0  # a file that has lost its end begins again
            file.truncate(at)
        return at + file.write(_HEADER.pack(first, len(rows), len(body)) + body)


def _lines(rows: list[Json]) -> bytes:
    try:
        return msgspec.json.Encoder().encode_lines(rows)[:-1]
    except UnicodeEncodeError:  # a lone surrogate, which only the slower writer can escape
        return b"\n".join(map(dumps, rows))


def _kept_part(log: str, row: Json) -> Json:
    """No hash covers the id and the handle."""
    kept = hashed_part(log, row)
    kept["id"] = row["id"]
    if type(handle := row.get("citizen")) is str:
        kept["citizen"] = handle[:64]
    return kept


def pages(file: BinaryIO) -> list[Page]:
    found, at = list[Page](), file.seek(0)
    while len(header := file.read(_HEADER.size)) == _HEADER.size:
        first, rows, length = _HEADER.unpack(header)
        if not rows or length > _LONGEST_PAGE:
            break
        found.append(Page(first, rows, at + _HEADER.size, length))
        at = file.seek(at + _HEADER.size + length)
    return found


def rows_of(file: BinaryIO, page: Page) -> dict[int, bytes]:
    """By leaf. A damaged page has none."""
    file.seek(page.offset)
    try:
        text = zlib.decompressobj().decompress(file.read(page.length), _LONGEST_PAGE)
    except zlib.error:
        return {}
    return dict(enumerate(text.split(b"\n"), page.first))
