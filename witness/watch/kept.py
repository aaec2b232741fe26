"""The rows that a log's mirror has kept. Nothing here is believed: the caller holds each row to its leaf."""

from bisect import bisect_right
from contextlib import suppress
from pathlib import Path

from witness.core.head import Head
from witness.mirror import rowfile
from witness.mirror.folder import MirrorFolder

_ENOUGH = 500  # for one stretch


class KeptRows:
    """Of the branch that holds `head`, for one reading."""

    def __init__(self, folder: Path, head: Head) -> None:
        self._mirror = MirrorFolder(folder)
        self._head = head
        self._pages: list[rowfile.Page] | None = None

    def starting_at(self, start: int) -> list[bytes]:
        """Some consecutive rows, as JSON. It blocks."""
        mirror, rows = self._mirror, list[bytes]()
        mirror.load()
        if not (branch := mirror.holder(self._head)):
            return []
        with suppress(OSError), mirror.files(branch)[1].open("rb") as file:
            pages = self._pages = rowfile.pages(file) if self._pages is None else self._pages
            first = max(0, bisect_right(pages, start, key=lambda page: page.first) - 1)
            for page in pages[first : first + _ENOUGH]:
                held = rowfile.rows_of(file, page)
                if start + len(rows) not in held or len(rows) >= _ENOUGH:
                    break
                rows += [row for index, row in held.items() if index >= start + len(rows)]
        return rows[: self._head.size - start]
