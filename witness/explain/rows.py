"""A 1F916 log's rows: reading them from a mirror's branches, and what each says."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from witness.core.encoding import printable
from witness.core.jsontext import dumps, load_object
from witness.core.tree import Subtrees
from witness.explain.changes import Entry
from witness.explain.side import Source
from witness.f916.rows import hashed_part, row_hash, row_leaf
from witness.mirror import rowfile, treefile
from witness.mirror.folder import MirrorFolder

_LINKS = ("prev_hash", "citizen_seq", "citizen_prev", "citizen_history")  # they follow from a row's place


class Rows:
    """The format of a registry's log."""

    most = 20_000  # entries of one branch
    unproved = (
        "A row's id and a citizen's handle are the registry's word: only the citizen's number is hashed."
    )

    def __init__(self, log: str) -> None:
        self._log = log

    def leaf_of(self, entry: bytes) -> bytes:
        return row_leaf(row_hash(self._log, load_object(entry, "a row")))

    def describe(self, index: int, leaf: bytes, entry: bytes | None) -> Entry | None:
        """Every leaf after a fork is another, so without its row a leaf says nothing."""
        if entry is None:
            return None
        kept = load_object(entry, "a row")
        row = hashed_part(self._log, kept) | kept
        fields = {
            name: dumps(value) for name, value in hashed_part(self._log, row).items() if name not in _LINKS
        }
        all_but_one = [tuple(item for item in fields.items() if item[0] != left_out) for left_out in fields]
        likeness = (*all_but_one, (fields["created_at"], fields.get("citizen_id")))
        who = None
        if self._log == "ledger":
            text = f"{row['entry_date']}, {row['amount_cents']} cents: {row['description']}"
        else:
            text, who = f"{row['kind']}: {row['detail']}", f"citizen {printable(row['citizen_id'], 20)}"
            who = f"{row['citizen']} ({who})" if row.get("citizen") else who
        return Entry(index, leaf, tuple(fields.values()), text, who, likeness, {"row": row})


class _MirroredBranch:
    def __init__(self, size: int, subtrees: Subtrees, rows: BinaryIO | None) -> None:
        self.size = size
        self._subtrees = subtrees
        self._file = rows
        self._pages: list[rowfile.Page] | None = None
        self._rows: dict[int, bytes] = {}  # of the page last read

    async def subtree(self, height: int, index: int) -> bytes | None:
        return self._subtrees(height, index)

    async def entry(self, index: int) -> bytes | None:
        if self._file and index not in self._rows:
            pages = self._pages = rowfile.pages(self._file) if self._pages is None else self._pages
            at = bisect_right(pages, index, key=lambda page: page.first)
            if at and index < pages[at - 1].first + pages[at - 1].rows:
                self._rows = rowfile.rows_of(self._file, pages[at - 1])
        return self._rows.get(index)


@contextmanager
def mirrored(folder: Path) -> Iterator[list[Source]]:
    """The branches of one log's mirror. Whoever writes to it meanwhile can only make them useless."""
    mirror, found = MirrorFolder(folder), list[Source]()
    mirror.load()
    with ExitStack() as stack:
        for branch in mirror.branches:
            (tree_path, rows_path), rows = mirror.files(branch), None
            with suppress(OSError):
                rows = stack.enter_context(rows_path.open("rb"))
            with suppress(OSError):
                found.append(
                    _MirroredBranch(branch.read.size, stack.enter_context(treefile.opened(tree_path)), rows)
                )
        yield found


def confirmed_sizes(folder: Path) -> list[int]:
    mirror = MirrorFolder(folder)
    mirror.load()
    return sorted(branch.confirmed.size for branch in mirror.branches)
