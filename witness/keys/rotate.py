"""Changing our key. The new key is stored before the statement that makes it count."""

from collections.abc import Iterator
from pathlib import Path

from witness.config.schema import Config
from witness.core.ed25519 import PrivateKey, PublicKey, Signer
from witness.core.errors import LocalError
from witness.f916.witness_rotation import UNLISTED, Rotation, Statement
from witness.keys.history import key_lock, write_rotations
from witness.keys.identity import Identity, load_identity
from witness.keys.sources import FileSource, Source, TextSource, source_of, write_keys
from witness.system.clock import DAY, iso


def rotate(config: Config, now: int, out: Path | None = None, in_agent: PublicKey | None = None) -> Rotation:
    """Make a key that starts at the next UTC midnight, so that no day file holds two."""
    with key_lock(config):
        identity = load_identity(config)
        if waiting := identity.upcoming(now):
            raise LocalError(
                f"the key {waiting.new} already waits to start at {iso(waiting.starts_at)}. "
                "Rotate again after that."
            )
        old, source = identity.signer(now), source_of(config)
        if isinstance(source, TextSource):
            if in_agent:
                raise LocalError(f"--to names a key in ssh-agent, but your key is in {source}. Leave it out.")
            new: Signer = _add_key(config, source, out)
        else:
            new = _agent_key(identity, source, in_agent, out)
        statements = _statements(config, identity, old, new)
        rotation = Rotation.make(old, new, (now // DAY + 1) * DAY, statements)
        write_rotations(config, [*identity.rotations, rotation])
    return rotation


def _add_key(config: Config, source: TextSource, out: Path | None) -> PrivateKey:
    new = PrivateKey()
    keys = [*source.keys(), new]
    if out:
        write_keys(config, out, keys)
    elif type(source) is FileSource and source.path.resolve().is_relative_to(config.node.state_dir.resolve()):
        write_keys(config, source.path, keys, overwrite=True)
    else:  # other programs may use a file outside state_dir, and expect one key in it
        raise LocalError(
            f"the key is in {source}, which this command does not change. Add --out FILE: "
            "it gets the old key and the new, and you then put its text in that place."
        )
    return new


def _agent_key(identity: Identity, source: Source, key: PublicKey | None, out: Path | None) -> Signer:
    if key is None or out:
        raise LocalError(
            "your key is in ssh-agent. Make the next with `ssh-keygen -t ed25519`, add it with ssh-add, "
            'and name it with --to "$(cat FILE.pub)", without --out.'
        )
    if key in identity.public_keys:
        raise LocalError(f"{key} is or was this witness's key. Name a new one.")
    if not (signer := source.open().find(PublicKey(key.raw))):
        raise LocalError(f"{source} does not hold the key {key}. Add it with ssh-add.")
    return signer


def _statements(config: Config, identity: Identity, old: Signer, new: Signer) -> Iterator[Statement]:
    """One for each directory row. A row's epoch counts only the rotations since it was made."""
    earlier = [statement for rotation in identity.rotations for statement in rotation.statements]
    rows = [(str(entry.origin), entry.witness_id) for entry in config.registry if entry.witness_id]
    for origin, witness_id in rows:
        epochs = [each.epoch for each in earlier if (each.registry, each.witness_id) == (origin, witness_id)]
        yield Statement.make(origin, witness_id, max(epochs, default=0) + 1, old, new)
    if not rows:
        yield Statement.make(None, UNLISTED, len(identity.rotations) + 1, old, new)
