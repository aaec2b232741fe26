"""A registry's change of key: `registry_key_history` and `1f916.registry-rotate.v1`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

from witness.core.ed25519 import PublicKey
from witness.core.encoding import read_hash, read_integer
from witness.core.errors import BadSignature, Invalid
from witness.core.jsontext import Json, as_object
from witness.f916.heads import MAX_LOGS, FinalHead, RegistryPin, RetiredKey, key_named_in, read_log_name

MAX_HISTORY = 256


def rotation_statement(
    epoch: int, old: PublicKey, new: PublicKey, at: int, heads: Iterable[FinalHead]
) -> str:
    finals = ",".join(f"{head.log}={head.size}={head.root.hex()}" for head in heads)
    return f"1f916.registry-rotate.v1:{epoch}:{old}:{new}:{at}:{finals}"


@dataclass(frozen=True, slots=True)
class RegistryRotation:
    """A statement that both keys signed."""

    epoch: int
    old: PublicKey
    new: PublicKey
    at: int
    final_heads: tuple[FinalHead, ...]
    old_sig: str
    new_sig: str

    @classmethod
    def open(cls, value: object, old: PublicKey) -> Self:
        """Verify the entry of the history that follows the key `old`."""
        entry = as_object(value, "an entry of the key history")
        epoch = read_integer(entry.get("epoch"), "epoch")
        new = PublicKey.parse(entry.get("public_key"), "public_key")
        at = read_integer(entry.get("activated_at"), "activated_at")
        rotation = as_object(entry.get("rotation"), f"the rotation of epoch {epoch}")
        heads = _read_final_heads(rotation.get("final_heads"))
        statement = rotation_statement(epoch, old, new, at, heads)
        if rotation.get("statement") != statement:
            raise Invalid(f"the statement of epoch {epoch} does not match the fields beside it")
        for name, key in (("old_sig", old), ("new_sig", new)):
            if not key.verifies_text(rotation.get(name), statement.encode()):
                raise BadSignature(f"the {name} of epoch {epoch} does not verify under the key {key}")
        return cls(epoch, old, new, at, heads, rotation["old_sig"], rotation["new_sig"])

    def to_json(self) -> Json:
        """The entry that `open` reads."""
        heads = [{"log": log, "tree_size": size, "root": root.hex()} for log, size, root in self.final_heads]
        return {
            "epoch": self.epoch,
            "public_key": str(self.new),
            "activated_at": self.at,
            "rotation": {
                "statement": rotation_statement(self.epoch, self.old, self.new, self.at, self.final_heads),
                "old_sig": self.old_sig,
                "new_sig": self.new_sig,
                "final_heads": heads,
            },
        }


def _read_final_heads(value: object) -> tuple[FinalHead, ...]:
    if not isinstance(value, list) or len(value) > MAX_LOGS:
        raise Invalid(f"final_heads must be a list of at most {MAX_LOGS:,} heads")
    heads = []
    for row in (as_object(item, "a final head") for item in value):
        name = read_log_name(row.get("log"))
        if "=" in name or "," in name:  # one statement could then be read as two different lists
            raise Invalid("the name of a final head's log holds = or a comma")
        size, root = read_integer(row.get("tree_size"), "tree_size"), read_hash(row.get("root"), "root")
        heads.append(FinalHead(name, size, root))
    if any(a.log >= b.log for a, b in pairwise(heads)):
        raise Invalid("final_heads is not strictly sorted by log")
    return tuple(heads)


def read_history(checkpoint: Json) -> tuple[RegistryRotation, ...]:
    """The rotations that an answer of /api/checkpoint holds, oldest first. Whose they are is not checked."""
    listed = checkpoint.get("registry_key_history")
    if listed is None:
        return ()
    if not isinstance(listed, list) or not 0 < len(listed) <= MAX_HISTORY:
        raise Invalid(f"registry_key_history must be a list of 1 to {MAX_HISTORY} keys")
    entries = [as_object(entry, "an entry of the key history") for entry in listed]
    keys = [PublicKey.parse(entry.get("public_key"), "public_key") for entry in entries]
    if len(set(keys)) < len(keys):
        raise Invalid("a key occurs twice in the key history")
    if key_named_in(checkpoint) != str(keys[-1]) or entries[-1].get("retired_at") is not None:
        raise Invalid("the key history does not end with the key that the registry serves")
    rotations = []
    for old, (before, entry) in zip(keys, pairwise(entries), strict=False):
        rotation = RegistryRotation.open(entry, old)
        if rotation.epoch != read_integer(before.get("epoch"), "epoch") + 1:
            raise Invalid("the epochs of the key history are not consecutive")
        began = read_integer(before.get("activated_at"), "activated_at")
        if not began < read_integer(before.get("retired_at"), "retired_at") == rotation.at:
            raise Invalid(f"epoch {rotation.epoch} does not begin when the one before it ends")
        rotations.append(rotation)
    return tuple(rotations)


def rotations_from(pin: RegistryPin, history: Sequence[RegistryRotation]) -> tuple[RegistryRotation, ...]:
    """Those that lead on from the pinned key. Raises `Invalid` if they bring back a retired one."""
    start = next((index for index, rotation in enumerate(history) if rotation.old == pin.key), len(history))
    if {rotation.new for rotation in history[start:]} & {former.key for former in pin.retired}:
        raise Invalid("the key history brings back a key that was retired")
    return tuple(history[start:])


def leading_to(key: PublicKey, history: Sequence[RegistryRotation]) -> tuple[RegistryRotation, ...]:
    end = next((count for count, rotation in enumerate(history, 1) if rotation.new == key), 0)
    return tuple(history[:end])


def with_former_keys(pin: RegistryPin, checkpoint: Json) -> RegistryPin:
    """The pin, knowing the keys that handed over to it. It signed those rotations, so this trusts no more."""
    try:
        return pin if pin.retired else followed(pin, leading_to(pin.key, read_history(checkpoint)))
    except Invalid:
        return pin


def followed(pin: RegistryPin, rotations: Sequence[RegistryRotation]) -> RegistryPin:
    """The pin after a chain of rotations. A chain that its key is no part of changes nothing."""
    if not any(pin.key in (rotation.old, rotation.new) for rotation in rotations):
        return pin
    retired = tuple(RetiredKey(rotation.old, rotation.at, rotation.final_heads) for rotation in rotations)
    return replace(pin, key=rotations[-1].new, retired=retired)
