"""`receipts/` in `public_dir`: what registries have signed for our countersignatures. Files only grow."""

from pathlib import Path

from witness.config.schema import Config
from witness.system.clock import day_of
from witness.system.files import locked, write_atomic
from witness.system.urls import folder_of


def keep_receipt(config: Config, origin: str, now: int, record: bytes) -> None:
    _add(config, Path("receipts", folder_of(origin), f"{day_of(now)}.jsonl"), b"", record)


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
