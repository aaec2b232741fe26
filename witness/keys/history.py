"""The record of our rotations. It is published, and a copy in `state_dir` outlives a lost `public_dir`."""

import json
from collections.abc import Sequence
from pathlib import Path

from witness.config.schema import Config
from witness.core.errors import Invalid, LocalError
from witness.core.jsontext import load_object
from witness.f916.witness_rotation import Rotation
from witness.system.files import read_text, write_atomic

ROTATIONS_FILE = "key-rotations.json"
_FORMAT = "witness-node.key-rotations.v1"


def copies(config: Config) -> tuple[Path, Path]:
    return config.node.state_dir / ROTATIONS_FILE, config.node.public_dir / ROTATIONS_FILE


def read_rotations(config: Config) -> list[Rotation]:
    """The verified rotations of both copies. One good copy makes up for a damaged one."""
    rotations: list[Rotation] = []
    damage = None
    for path in filter(Path.exists, reversed(copies(config))):
        try:
            document = load_object(read_text(path), "it")
            if document.get("format") != _FORMAT or not isinstance(document.get("rotations"), list):
                raise Invalid(f"it is not in the format {_FORMAT}")
            rotations += [Rotation.open(each) for each in document["rotations"]]
        except Invalid as error:
            damage = f"{path} is damaged: {error}. Restore it from your published copy or a backup."
    if damage and not rotations:
        raise LocalError(damage)
    return rotations


def write_rotations(config: Config, rotations: Sequence[Rotation]) -> None:
    """Bring both copies up to date. One that already is stays untouched."""
    if not rotations:
        return
    document = {"format": _FORMAT, "rotations": [rotation.to_json() for rotation in rotations]}
    text = json.dumps(document, indent=2).encode() + b"\n"
    for path, folder_mode in zip(copies(config), (0o700, 0o755), strict=True):
        if not path.exists() or path.read_bytes() != text:
            path.parent.mkdir(mode=folder_mode, parents=True, exist_ok=True)
            write_atomic(path, text)
