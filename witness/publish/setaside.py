"""Keeping a copy of a published file that is about to be overwritten."""

from hashlib import sha256
from pathlib import Path

import structlog

from witness.config.schema import Config
from witness.system.files import write_atomic

logger = structlog.get_logger()

FOLDER = "set-aside"


def set_aside(config: Config, path: Path, why: str) -> None:
    content = path.read_bytes()
    kept = config.node.state_dir / FOLDER / f"{sha256(content).hexdigest()[:12]}-{path.name}"
    if not kept.exists():
        kept.parent.mkdir(exist_ok=True)
        write_atomic(kept, content)
        logger.warning("a published file differs from the store", file=str(path), cause=why, copy=str(kept))
