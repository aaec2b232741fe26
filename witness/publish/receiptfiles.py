"""`receipts/` in `public_dir`: what registries have signed for our countersignatures. Files only grow."""

from functools import partial
from itertools import groupby
from pathlib import Path

from witness.config.schema import Config
from witness.runtime.context import Context
from witness.store.receipts import KeptReceipt
from witness.store.store import Tx
from witness.system.files import locked, write_atomic
from witness.system.urls import folder_of

_PAGE = 5000


class ReceiptFiles:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._written: dict[str, int] = {}  # the revision of each registry's last receipt

    async def write(self) -> None:
        for origin in [str(section.origin) for section in self._ctx.config.registry if section.witness_id]:
            folder = Path("receipts", folder_of(origin))
            while receipts := await self._ctx.store.read(partial(self._unwritten, origin, folder)):
                for day, same in groupby(receipts, lambda receipt: receipt.day):
                    text = b"\n".join(receipt.text for receipt in same)
                    await self._ctx.blocking(
                        partial(_add, self._ctx.config, folder / f"{day}.jsonl", b"", text)
                    )
                self._written[origin] = receipts[-1].rev

    def _unwritten(self, origin: str, folder: Path, tx: Tx) -> list[KeptReceipt]:
        if origin not in self._written:  # days are written in order, so only the newest file can be short
            days = (path.stem for path in (self._ctx.config.node.public_dir / folder).glob("*.jsonl"))
            self._written[origin] = tx.receipts.last_before(origin, max(days, default=""))
        return tx.receipts.after(origin, self._written[origin], _PAGE)


def merge_receipts(config: Config, folder: Path) -> None:
    """Add those in another copy of the published files, which ours would otherwise replace."""
    for path in sorted(folder.glob("receipts/*/*.jsonl")):
        _add(config, path.relative_to(folder), path.read_bytes(), b"")


def _add(config: Config, name: Path, earlier: bytes, later: bytes) -> None:
    path = config.node.public_dir / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with locked(config.node.state_dir / "receipts.lock"):
        kept = path.read_bytes() if path.exists() else b""
        lines = dict.fromkeys(line for part in (earlier, kept, later) for line in part.splitlines())
        if (merged := b"".join(line + b"\n" for line in lines)) != kept:
            write_atomic(path, merged)
