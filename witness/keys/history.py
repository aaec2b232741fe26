"""The record of our rotations. It is published, and a copy in `state_dir` outlives a lost `public_dir`."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from witness.config.schema import Config
from witness.core.errors import Invalid, LocalError
from witness.f916.witness_rotation import ROTATIONS_FILE, Rotation, read_record, record_text
from witness.system.files import locked, read_text, write_atomic


def copies(config: Config) -> tuple[Path, Path]:
    return config.node.state_dir / ROTATIONS_FILE, config.node.public_dir / ROTATIONS_FILE


def read_rotations(config: Config) -> list[Rotation]:
    """The verified rotations of both copies. One good copy makes up for a damaged one."""
    rotations: list[Rotation] = []
    damage = None
    for path in filter(Path.exists, reversed(copies(config))):
        try:
            rotations += read_record(read_text(path))
        except Invalid as error:
            damage = f"{path} is damaged: {error}. Restore it from your published copy or a backup."
    if damage and not rotations:
        raise LocalError(damage)
    return rotations


def is_written(config: Config, rotations: Sequence[Rotation]) -> bool:
    text = record_text(rotations)
    return all(path.exists() and path.read_bytes() == text for path in copies(config))


def write_rotations(config: Config, rotations: Sequence[Rotation]) -> None:
    """The caller holds `key_lock`."""
    config.node.public_dir.mkdir(parents=True, exist_ok=True)
    for path in copies(config):
        write_atomic(path, record_text(rotations))


def key_lock(config: Config, *, wait: bool = True) -> AbstractContextManager[None]:
    """Held to change the key file or the record."""
    folder = config.node.state_dir
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if wait and folder.stat().st_uid != os.geteuid():
        raise LocalError(
            f"{folder} belongs to another user, who could not read what this writes. Run it as that user."
        )
    return locked(folder / "key.lock", wait=wait)
