"""Single-file feeds, where `witness.mjs` used to write. They are only ever appended to.

Each is also a record of what our key has signed, so its end is read back like a day file.
"""

import os
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

from witness.core.ed25519 import PublicKey
from witness.core.errors import Invalid
from witness.core.jsontext import load_object
from witness.f916.lines import countersigned_by, heads_in
from witness.runtime.context import Context
from witness.signer.merge import Record
from witness.signer.release import Released
from witness.signer.signedlines import signed_lines
from witness.store.lines import Line
from witness.store.logs import LogState
from witness.store.store import Tx
from witness.system.files import MAX_LINE, Mark, mark_of

_BATCH = 5000
_END = 2 * MAX_LINE


class FeedFiles:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._feeds = [(str(entry.origin), path) for entry in ctx.config.registry for path in entry.append_to]
        self._left: dict[Path, Mark | None] = {}

    async def unread(self) -> AsyncIterator[Record]:
        ctx = self._ctx
        for origin, path in self._feeds:
            if (mark := mark_of(path)) != self._left.get(path):
                whole, _ = await ctx.blocking(partial(_read, path, _END))
                texts = [text.decode(errors="replace").strip() for text in whole]
                yield await ctx.store.read(partial(_record, ctx, origin, texts))
                self._left[path] = mark

    async def write(self, released: Released) -> None:
        ctx = self._ctx
        for origin, path in self._feeds:
            seq, torn = await ctx.blocking(partial(_end_of, path, origin, ctx.identity.public_keys))
            while lines := await ctx.store.read(partial(_after, released, origin, seq)):
                data = b"".join(line.text + b"\n" for line in lines)
                # Our own torn line is finished. Anybody else's is closed, so that it cannot swallow ours.
                data = data.removeprefix(torn) if data.startswith(torn) else b"\n" + data
                await ctx.blocking(partial(_append, path, data))
                seq, torn, self._left[path] = lines[-1].seq, b"", mark_of(path)


def _record(ctx: Context, origin: str, texts: list[str], tx: Tx) -> Record:
    keys, heads = ctx.signer.counting_keys(tx), []
    for text in texts:  # what `witness.mjs` wrote, should it have run once more
        with suppress(Invalid, StopIteration):
            line = {} if '"line_sig"' in text else load_object(text, "a line")
            if any(countersigned_by(line, key) for key in keys):
                heads.append(LogState(ctx.pins.registries[origin].open(next(heads_in(line))), None, tx.now))
    unknown = [
        item
        for item in signed_lines(texts, keys)
        if tx.lines.at(item.line.log.origin, item.line.seq) != item.line
    ]
    return Record("a file of append_to", unknown, heads)


def _after(released: Released, origin: str, seq: int, tx: Tx) -> list[Line]:
    return released.lines(tx, origin, seq, _BATCH)


def _read(path: Path, last: int | None) -> tuple[list[bytes], bytes]:
    """The lines in the file's last bytes, and what follows the last newline."""
    with path.open("a+b") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - last) if last else 0)
        *whole, torn = file.read().split(b"\n")
    return whole, torn


def _end_of(path: Path, origin: str, keys: Collection[PublicKey]) -> tuple[int, bytes]:
    """The `seq` of the last whole line that we signed, and what follows the last newline."""
    for last in (_END, None):
        whole, torn = _read(path, last)
        for text in reversed(whole):
            ours = b'"line_sig"' in text and signed_lines([text.decode(errors="replace")], keys)
            if ours and ours[0].line.log.origin == origin:
                return ours[0].line.seq, torn
    return 0, torn


def _append(path: Path, data: bytes) -> None:
    with path.open("ab") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
