"""Keeping a single-file feed growing, where `witness.mjs` used to write it. It is only ever appended to."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path

from witness.core.errors import Invalid
from witness.core.jsontext import load_object
from witness.node.context import Context
from witness.store.lines import Line
from witness.store.store import Tx
from witness.system.files import MAX_LINE

_BATCH = 5000


async def append_missing(ctx: Context, origin: str, path: Path) -> None:
    seq, torn = await ctx.blocking(partial(_end_of, path, origin))
    while lines := await ctx.store.read(partial(_after, origin, seq)):
        data = b"".join(line.text + b"\n" for line in lines)
        # Our own torn line is finished. Anybody else's is closed, so that it cannot swallow ours.
        data = data.removeprefix(torn) if data.startswith(torn) else b"\n" + data
        await ctx.blocking(partial(_append, path, data))
        seq, torn = lines[-1].seq, b""


def _after(origin: str, seq: int, tx: Tx) -> list[Line]:
    return tx.lines.after(origin, seq, _BATCH)


def _end_of(path: Path, origin: str) -> tuple[int, bytes]:
    """The `seq` of the last whole line of ours, and what follows the last newline."""
    with path.open("a+b") as file:
        for start in (max(0, file.seek(0, os.SEEK_END) - 2 * MAX_LINE), 0):
            file.seek(start)
            *whole, torn = file.read().split(b"\n")
            for text in reversed(whole):
                with suppress(Invalid):
                    line = load_object(text, "a line") if b'"line_sig"' in text else {}
                    if line.get("registry") == origin and type(line.get("seq")) is int:
                        return line["seq"], torn
    return 0, torn


def _append(path: Path, data: bytes) -> None:
    with path.open("ab") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
